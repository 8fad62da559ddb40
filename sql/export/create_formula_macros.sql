-- Input: none. Output: the temporary macros is_formula and escape_formula.

-- Whether a spreadsheet would evaluate the text as a formula. A signed number is not one.
CREATE OR REPLACE TEMP MACRO is_formula(text) AS
    regexp_matches(text, '^(\s*[-=+@]|[\t\r])') AND NOT regexp_full_match(text, '[-+]\d+(\.\d+)?([eE][-+]?\d+)?');

-- A leading apostrophe, chr(39), makes a spreadsheet display a cell as text.
CREATE OR REPLACE TEMP MACRO escape_formula(text) AS if(is_formula(text), chr(39) || text, text);
