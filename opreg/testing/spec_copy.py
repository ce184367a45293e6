"""Find the spec that a generated test was written from."""

from functools import lru_cache
from pathlib import Path

from opreg.op import Op, load, load_file, stems_of
from opreg.spec.catalogue import SPEC_COPIES


def spec_of(test_file: str | Path, name: str) -> Op:
    """The copy in the test's output folder; by name if the test has been moved out of that folder."""
    for folder in (parent / SPEC_COPIES for parent in Path(test_file).absolute().parents):
        for stem in (name, *stems_of(name)):
            if (copy := folder / f"{stem}.yaml").is_file():
                op = _loaded(copy, copy.read_bytes())
                if found := op if stem == name else next((d for d in op.derived if d.name == name), None):
                    return found
    return load(name)


@lru_cache(maxsize=4)
def _loaded(path: Path, _content: bytes) -> Op:
    """The tests of an op's derived ops come one after another, and share one derivation."""
    return load_file(path)
