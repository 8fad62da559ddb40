-- Input: none. Output: the temporary macros below, which interpret the text of a cell.

-- The leading number, after any currency symbol, as in 4,5 or 4 stars. (2) and 2- are accounting's negative numbers.
CREATE OR REPLACE TEMP MACRO parse_number(text) AS
    CASE
        WHEN try_cast(text AS DOUBLE) IS NOT NULL THEN if(isfinite(try_cast(text AS DOUBLE)), try_cast(text AS DOUBLE), NULL)
        ELSE try_cast(replace(regexp_extract(text, '^[-−(\p{Sc} ]*(\d+([.,]\d+)?)', 1), ',', '.') AS DOUBLE)
            * if(regexp_matches(text, '^[\p{Sc} ]*[-−(]|\d-$'), -1, 1)
    END;

CREATE OR REPLACE TEMP MACRO is_code_fence(text) AS regexp_full_match(text, '(`{3,}|~{3,}) ?\w*');

CREATE OR REPLACE TEMP MACRO is_total_label(text) AS lower(text) IN ('total', 'totals', 'sum');

-- An invisible format character is suspect only at either end, since some scripts need one between letters.
CREATE OR REPLACE TEMP MACRO has_control_character(text) AS regexp_matches(text, '\p{Cc}|^\p{Cf}|\p{Cf}$');
