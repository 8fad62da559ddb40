-- Input: the transaction of begin_build.sql. Output: the complete warehouse file, detached.
COMMIT;
CHECKPOINT warehouse;
USE memory;
DETACH warehouse;
