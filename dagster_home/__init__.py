"""The settings of the Dagster instance, shipped with the package."""
