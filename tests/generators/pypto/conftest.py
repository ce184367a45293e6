import pytest

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg_pypto import backend


@pytest.fixture
def generate(tmp_path):
    """Writes an op, given by name or as a spec's text, and imports one of its modules."""
    pytest.importorskip("pypto")
    from opreg.runtime.importing import import_generated

    def generated(spec, module="{}", fault=None):
        op = loads(spec) if "\n" in spec else opreg.load(spec)
        write_files(tmp_path, render([op], [backend]).files)
        if fault:
            name, right, wrong = fault
            path = tmp_path / backend.folder / name
            assert right in path.read_text()
            path.write_text(path.read_text().replace(right, wrong))
        return import_generated(tmp_path / backend.folder, module.format(op.name))

    return generated


@pytest.fixture
def verifier():
    pytest.importorskip("pypto")
    from opreg_pypto import cpu
    from opreg_pypto.board_rules import board_rules

    with cpu.verifier(), board_rules():
        yield


@pytest.fixture
def launched():
    """Records the tensors of each launch of a generated module."""

    def record(module):
        calls, run = [], module._launch.Call.run

        def recording(call, stage, tensors):
            calls.append(list(tensors.values()))
            run(call, stage, tensors)

        module._launch.Call.run = recording
        return calls

    return record
