"""The `ncf` command: `parser` defines the options, `main` dispatches, and `commands` has the handlers."""
