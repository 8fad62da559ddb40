"""Patches for in-process runs. Plots and Dagster's run records each cost about as much as a small run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytest


def disable_plots(monkeypatch: pytest.MonkeyPatch) -> None:
    """Write reports without their figures."""
    monkeypatch.setattr("ncf_pipeline.report.plots.render_data_uri", lambda *_: None)


def use_ephemeral_instance(monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep Dagster's run records in memory instead of in the store."""
    from dagster import DagsterInstance

    monkeypatch.setattr(DagsterInstance, "from_ref", lambda _: DagsterInstance.ephemeral())


@contextmanager
def use_fast_runs() -> Iterator[None]:
    """Apply both patches in a module or session fixture, which pytest sets up before the autouse fixtures."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        disable_plots(monkeypatch)
        use_ephemeral_instance(monkeypatch)
        yield


def shuffle_embeddings(customer_table, offer_table):
    """Give every id another id's embedding, which degrades the ranking but passes the health check."""
    offer_table[:] = offer_table.roll(1, dims=0)
    customer_table[:] = customer_table.roll(3, dims=0)
    offer_order = np.random.default_rng(0).permutation(len(offer_table))
    offer_table[:, :-1] = offer_table[offer_order, :-1]


def corrupt_fine_tuning(
    monkeypatch: pytest.MonkeyPatch, corrupt_tables: Callable[[Any, Any], None], serving_checkpoint_only: bool = False
) -> None:
    """Call `corrupt_tables` after each fine-tuning step.

    Args:
        monkeypatch: The owner of the patch.
        corrupt_tables: Modifies the checkpoint's customer and offer tables, as tensors, in place.
            The last column of each is the bias.
        serving_checkpoint_only: Whether to leave the evaluation checkpoint intact.
    """
    import torch

    from ncf_pipeline.model.recommenders.base import FineTuningStage
    from ncf_pipeline.model.recommenders.ncf.recommender import NCFRecommender

    fine_tune = NCFRecommender.fine_tune

    def fine_tune_and_corrupt(recommender, data, stage):
        yield from fine_tune(recommender, data, stage)
        if stage is not FineTuningStage.INCREMENTAL or not serving_checkpoint_only:
            checkpoint = recommender.to_checkpoint()
            customer_table = torch.from_numpy(checkpoint.customer_arrays["customers"])
            corrupt_tables(customer_table, torch.from_numpy(checkpoint.offer_arrays["offers"]))
            recommender.load_checkpoint(checkpoint)

    monkeypatch.setattr(NCFRecommender, "fine_tune", fine_tune_and_corrupt)
