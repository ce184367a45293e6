import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = [Path(__file__).with_name(name) for name in ("launcher_checks.py", "step_checks.py")]


@pytest.mark.parametrize(
    ("schedule", "selection"),
    [("ascend", "not cuda_kernels"), ("cuda", "not opcheck and not compiled and not gradient")],
)
def test_the_launcher(schedule, selection):
    command = [sys.executable, "-m", "pytest", "-q", *CHECKS, "-k", selection]
    run = subprocess.run(
        command, env=os.environ | {"OPREG_SCHEDULE": schedule}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
