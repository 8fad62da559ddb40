"""The public histories that several benchmarks use, as Polars frames with text ids."""

from pathlib import Path

import polars as pl

from benchmarks.project import DEMO_DIRECTORY


def load_demo_history() -> pl.DataFrame:
    history = pl.read_parquet(DEMO_DIRECTORY / "interaction_history.parquet")
    return history.with_columns(pl.col("customer_id", "offer_id").cast(pl.String))


def load_movietweetings_history(directory: Path) -> pl.DataFrame:
    """Read `ratings.dat`, whose lines are `user::film::rating::epoch seconds`. Every rating is a response."""
    lines = pl.Series((directory / "ratings.dat").read_text().split())
    fields = lines.str.split("::").list
    timestamps = pl.from_epoch(fields.get(3).cast(pl.Int64)).dt.replace_time_zone("UTC")
    return pl.DataFrame({"customer_id": fields.get(0), "offer_id": fields.get(1), "occurred_at": timestamps})


def load_retailrocket_history(directory: Path) -> pl.DataFrame:
    return pl.read_parquet(directory / "events.parquet").with_columns(pl.col("customer_id", "offer_id").cast(pl.String))
