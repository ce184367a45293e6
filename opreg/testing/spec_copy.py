"""Find the spec that a generated test was written from."""

from pathlib import Path

from opreg.emit.spec_copies import SPEC_COPIES
from opreg.op import Op, load, load_file, stems_of


def spec_of(test_file: str | Path, name: str) -> Op:
    """The copy in the test's output folder; by name if the test has been moved out of that folder."""
    for folder in (parent / SPEC_COPIES for parent in Path(test_file).absolute().parents):
        for stem in (name, *stems_of(name)):
            if (copy := folder / f"{stem}.yaml").is_file():
                op = load_file(copy)
                if found := op if stem == name else next((d for d in op.derived if d.name == name), None):
                    return found
    return load(name)
