"""Import every module of the package, and print the name of each process-wide setting that has changed."""

import gc
import importlib
import logging
import os
import pkgutil
import signal
import sys
from typing import Any

import matplotlib
import numba
import numpy as np
import pyarrow as pa
import torch


def read_settings() -> dict[str, Any]:
    return {
        "environment": dict(os.environ),
        "garbage_collection": (gc.isenabled(), gc.get_threshold()),
        "signal_handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "exception_hook": sys.excepthook,
        "root_logger": (logging.root.level, list(logging.root.handlers)),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "numpy": (np.geterr(), np.get_printoptions()),
        "matplotlib": repr(matplotlib.rcParams),
        "pyarrow": (pa.cpu_count(), pa.io_thread_count()),
        "torch_threads": torch.get_num_threads(),
        "torch_seed": torch.initial_seed(),
        "torch_modes": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_deterministic_debug_mode()),
    }


def import_all_modules() -> None:
    package = importlib.import_module("ncf_pipeline")
    for module in pkgutil.walk_packages(package.__path__, "ncf_pipeline."):
        if module.name != "ncf_pipeline.__main__":
            importlib.import_module(module.name)


def main() -> None:
    original_settings = read_settings()
    import_all_modules()
    for name, value in read_settings().items():
        if value != original_settings[name]:
            print(name)


if __name__ == "__main__":
    main()
