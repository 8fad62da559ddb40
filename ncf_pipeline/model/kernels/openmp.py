"""The wait policy of PyTorch's OpenMP threads. This module must not import PyTorch."""

import os
import sys

WAIT_POLICY_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")


def configure_openmp_wait_policy() -> None:
    """Make idle OpenMP threads sleep, unless the user has set one of `WAIT_POLICY_VARIABLES`.

    By default they spin, and on a shared core they then delay the thread that they are waiting for. The runtime reads
    the policy once, when PyTorch is imported, so a later call does nothing.
    """
    if "torch" in sys.modules or any(os.environ.get(name) for name in WAIT_POLICY_VARIABLES):
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
