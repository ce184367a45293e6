"""Half of a short `gen` is its start. These hold what keeps that short, without a clock."""

import gc
import json
import subprocess
import sys
from fnmatch import fnmatch

import pytest

from opreg.cli import COMMANDS
from opreg.collecting import no_collections

# On one core it all happens in the process that is watched.
WATCHED_GEN = """
import gc, json, os, sys
os.cpu_count = lambda: 1
generations = []
gc.callbacks.append(lambda phase, info: "numpy" in sys.modules and generations.append(info["generation"]))
from opreg.cli import app
app(["gen", "prelu"], standalone_mode=False)
print(json.dumps({"modules": list(sys.modules), "generations": generations}))
"""
UNNEEDED = [
    *("filelock", "ml_dtypes", "pypto", "pytest", "rich", "safetensors", "torch", "triton"),
    *("opreg.bench", "opreg.board.report", "opreg.verify", "opreg_*.export", "opreg_triton.commands"),
    *(f"opreg.cli.{command}" for command in COMMANDS if command != "gen"),
]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    run = subprocess.run([sys.executable, "-c", WATCHED_GEN], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_gen_imports_nothing_that_only_other_commands_need(watched):
    assert "opreg_pto_isa.launcher" in watched["modules"]
    assert [name for name in watched["modules"] if any(fnmatch(name, each) for each in UNNEEDED)] == []


def test_gen_of_one_op_takes_few_collections_and_no_full_one(watched):
    starts = watched["generations"][::2]  # each calls back twice
    assert len(starts) < 50
    assert 2 not in starts


def test_the_collector_is_left_as_it_was_found():
    before = gc.get_threshold(), gc.get_freeze_count()
    with no_collections():
        pass
    assert (gc.get_threshold(), gc.get_freeze_count()) == before
    gc.freeze()
    try:
        with no_collections():
            pass
        assert gc.get_freeze_count() > 0
    finally:
        gc.unfreeze()
