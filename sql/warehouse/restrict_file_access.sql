-- Input: $directories and $paths. Output: a connection that can access no other file, and cannot undo that.
SET allowed_directories = $directories;
SET allowed_paths = $paths;
SET enable_external_access = false;
SET lock_configuration = true;
