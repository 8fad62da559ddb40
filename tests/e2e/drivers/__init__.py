"""Programs that the end-to-end tests run in their own processes, with `python -m`."""
