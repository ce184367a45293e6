import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_model_gives_the_same_tokens_with_generated_ops():
    command = [sys.executable, "examples/llama.py", "--tiny", "--tokens", "3"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    stock, ours, _ = run.stdout.splitlines()
    assert stock.removeprefix("stock") == ours.removeprefix("opreg")
