import subprocess
import sys
from pathlib import Path


def test_the_mended_interpreter():
    # The first imports Triton before the interpreter is mended, and must be the first to do so.
    checks = [Path(__file__).with_name(name) for name in ("extension_checks.py", "interpreted_checks.py")]
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", *checks], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
