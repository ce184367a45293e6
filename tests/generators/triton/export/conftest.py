"""`opreg export --backend triton`. The exported files run in processes of their own, in the interpreter."""

import subprocess
import sys
from unittest import mock

import pytest

import opreg
from opreg.board import chip
from opreg.emit.generate import finish_export
from opreg.op import loads
from opreg_triton import backend


@pytest.fixture
def exported(tmp_path):
    def files_of(name, dtypes=(), target=None, exporter=backend):
        op = loads(name) if "\n" in name else opreg.load(name)
        variants = [op.variant(dtype) for dtype in dtypes] or op.variants
        files = finish_export(op, exporter.export(op, variants, target or chip()), "", tmp_path)
        return {str(file.path): file.text for file in files}

    return files_of


@pytest.fixture
def kernel_file(exported):
    """Without its test, whose bounds take most of an export's time."""

    def text_of(name):
        with mock.patch("opreg.testing.standalone.pytest_file", return_value=""):
            files = exported(name)
        return next(text for path, text in files.items() if not path.startswith("test_"))

    return text_of


@pytest.fixture
def run_tests(tmp_path):
    """Gives the names of the test files in which something failed."""

    def failing(files, plugins=("-p", "opreg_triton.on_cpu")):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider"]
        run = subprocess.run([*command, *plugins], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode in (0, 1) and " passed" in run.stdout, run.stdout + run.stderr
        failed = [line for line in run.stdout.splitlines() if line.startswith("FAILED")]
        return {line.split()[1].partition(".")[0] for line in failed}

    return failing
