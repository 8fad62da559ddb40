-- Macros that convert source values to normalized text and to microseconds since the Unix epoch.
-- Input: none. Output: the temporary macros below.

-- Exports write these placeholders for a missing value.
CREATE OR REPLACE TEMP MACRO nullify_placeholder(text) AS
    CASE WHEN text NOT IN ('', 'NULL', 'null', 'NaN', 'nan', '\N', '#N/A', '<NA>', '(not set)') THEN text END;

-- Trim spaces, tabs, newlines, no-break spaces, zero-width spaces and byte-order marks, and normalize to NFC.
-- Printable ASCII without spaces needs neither.
CREATE OR REPLACE TEMP MACRO value_to_text(value) AS nullify_placeholder(
    CASE
        WHEN regexp_full_match(value::VARCHAR, '[!-~]*') THEN value::VARCHAR
        ELSE nfc_normalize(trim(value::VARCHAR, ' ' || chr(9) || chr(10) || chr(160) || chr(8203) || chr(65279)))
    END
);

CREATE OR REPLACE TEMP MACRO integer_to_text(value) AS value::VARCHAR;

CREATE OR REPLACE TEMP MACRO bytes_to_text(value) AS coalesce(value_to_text(try(decode(value))), lower(hex(value)));

-- From exact_integer_limit on, the type cannot represent every integer. Such a value is formatted with an exponent,
-- so that find_rounded_ids.sql detects it.
CREATE OR REPLACE TEMP MACRO real_to_text(value, exact_integer_limit) AS
    CASE
        WHEN NOT isfinite(value) THEN NULL
        WHEN abs(value) >= exact_integer_limit THEN printf('%.16e', value)
        WHEN value = trunc(value) THEN value::BIGINT::VARCHAR
        ELSE value::VARCHAR
    END;

CREATE OR REPLACE TEMP MACRO double_to_text(value) AS real_to_text(value, 9007199254740992);  -- 2^53

CREATE OR REPLACE TEMP MACRO float_to_text(value) AS real_to_text(value, 16777216);  -- 2^24

-- A cast rounds to the nearest microsecond, which would move 23:59:59.999999999 to the next day.
CREATE OR REPLACE TEMP MACRO truncate_timestamp_ns(value) AS
    if(isfinite(value::TIMESTAMP), make_timestamp(epoch_ns(value) // 1000), value::TIMESTAMP);

CREATE OR REPLACE TEMP MACRO truncate_timestamptz_ns(value) AS
    if(isfinite(value::TIMESTAMPTZ), make_timestamptz(epoch_ns(value) // 1000), value::TIMESTAMPTZ);

CREATE OR REPLACE TEMP MACRO nullify_before_1900(micros) AS CASE WHEN micros >= -2208988800000000 THEN micros END;

-- A value without an offset is in the session's time zone.
CREATE OR REPLACE TEMP MACRO timestamp_to_micros(value) AS
    CASE WHEN isfinite(value) THEN nullify_before_1900(epoch_us(value::TIMESTAMPTZ)) END;

-- Between 1973 and 2286, the magnitude of an epoch determines its unit.
CREATE OR REPLACE TEMP MACRO epoch_to_micros(number) AS
    CASE
        WHEN number BETWEEN 1e8 AND 1e10 THEN number::BIGINT * 1000000  -- seconds
        WHEN number BETWEEN 1e11 AND 1e13 THEN number::BIGINT * 1000    -- milliseconds
        WHEN number BETWEEN 1e14 AND 1e16 THEN number::BIGINT           -- microseconds
        WHEN number BETWEEN 1e17 AND 9e18 THEN number::BIGINT // 1000   -- nanoseconds
    END;

-- ISO 8601 or an integer epoch. Any other text yields NULL, and is left to ingestion/timestamps.py.
CREATE OR REPLACE TEMP MACRO parse_timestamp(text) AS
    CASE
        WHEN regexp_matches(text, '^\d{4}-') THEN timestamp_to_micros(try_cast(text AS TIMESTAMPTZ))
        WHEN regexp_full_match(text, '\d+') THEN epoch_to_micros(try_cast(text AS BIGINT))
    END;
