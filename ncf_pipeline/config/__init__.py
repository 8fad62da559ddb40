"""The settings in `ncf.toml`: their schema, and how a file is found, validated and resolved."""
