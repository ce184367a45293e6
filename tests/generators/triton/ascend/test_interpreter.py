import subprocess
import sys
from pathlib import Path


def test_the_mended_interpreter():
    checks = Path(__file__).with_name("interpreted_checks.py")
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", checks], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
