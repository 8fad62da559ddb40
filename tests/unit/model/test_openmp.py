"""The default wait policy of OpenMP threads."""

import os
import sys

import pytest

from ncf_pipeline.model.kernels.openmp import configure_openmp_wait_policy


@pytest.mark.parametrize(
    ("user_environment", "expected_environment"),
    [
        ({}, {"OMP_WAIT_POLICY": "PASSIVE"}),
        ({"OMP_WAIT_POLICY": "ACTIVE"}, {"OMP_WAIT_POLICY": "ACTIVE"}),
        ({"GOMP_SPINCOUNT": "1000"}, {"GOMP_SPINCOUNT": "1000"}),
    ],
)
def test_wait_policy_is_passive_unless_user_set_one(monkeypatch, user_environment, expected_environment):
    environment = dict(user_environment)
    with monkeypatch.context() as patches:
        patches.setattr(os, "environ", environment)
        patches.delitem(sys.modules, "torch", raising=False)
        configure_openmp_wait_policy()
    assert environment == expected_environment
