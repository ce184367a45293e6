"""A pytest plugin that runs an exported test in the mended interpreter: `pytest -p opreg_triton.on_cpu`."""

import os

from opreg_triton.ascend import interpreter

os.environ["TEST_DEVICE"] = "cpu"
interpreter.install()
