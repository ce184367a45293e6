import os
import subprocess
import sys
from pathlib import Path


def test_launches_through_the_vendors_jit():
    """In a process of its own, since one that has interpreted a kernel can no longer compile one."""
    settings = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("jit_checks.py")]
    run = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
