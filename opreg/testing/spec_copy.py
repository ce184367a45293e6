"""Find the spec that a generated test was written from."""

from pathlib import Path

from opreg.emit.spec_copies import SPEC_COPIES
from opreg.op import Op, load, load_file


def spec_of(test_file: str | Path, name: str) -> Op:
    """The copy in the test's output folder; by name if the test has been moved out of that folder."""
    copies = (parent / SPEC_COPIES / f"{name}.yaml" for parent in Path(test_file).absolute().parents)
    return next((load_file(copy) for copy in copies if copy.is_file()), None) or load(name)
