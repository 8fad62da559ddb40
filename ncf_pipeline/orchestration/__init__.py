"""Assets, checks, the schedule and the instance. This is the only package that imports Dagster."""
