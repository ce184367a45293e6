import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = ["launcher_checks.py", "step_checks.py"]
CUDA_CHECKS = ["cuda_planning_checks.py", "cuda_kernel_checks.py"]


@pytest.mark.parametrize(
    ("schedule", "files", "selection"),
    [
        ("ascend", CHECKS, ""),
        ("cuda", [*CHECKS, *CUDA_CHECKS], "not opcheck and not compiled and not gradient"),
    ],
    ids=["ascend", "cuda"],
)
def test_the_launcher(schedule, files, selection):
    command = [sys.executable, "-m", "pytest", "-q", *map(Path(__file__).with_name, files), "-k", selection]
    run = subprocess.run(
        command, env=os.environ | {"OPREG_SCHEDULE": schedule}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
