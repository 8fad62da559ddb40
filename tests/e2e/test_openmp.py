"""The wait policy that PyTorch's OpenMP runtime uses in a new process."""

import os
import re
import subprocess
import sys

import pytest

from ncf_pipeline.model.kernels.openmp import WAIT_POLICY_VARIABLES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="PyTorch uses GNU OpenMP only on Linux")


def read_spin_counts(command):
    """Run `command`, and return the spin count that each OpenMP runtime reports as it is loaded."""
    environment = {name: value for name, value in os.environ.items() if name not in WAIT_POLICY_VARIABLES}
    environment["OMP_DISPLAY_ENV"] = "VERBOSE"
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return set(re.findall(r"GOMP_SPINCOUNT = '(\w+)'", process.stderr))


def test_runtime_loaded_after_configuration_does_not_spin():
    statements = [
        "from ncf_pipeline.model.kernels.openmp import configure_openmp_wait_policy",
        "configure_openmp_wait_policy()",
        "import torch",
    ]
    assert read_spin_counts([sys.executable, "-c", "\n".join(statements)]) == {"0"}
