"""The door through which every generator comes in: the entry point group `opreg.backends`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from opreg.dtypes import Array
from opreg.errors import suggest
from opreg.op import Op, Variant


@dataclass
class Report:
    """What ran where, in cases."""

    passed: Counter[str] = field(default_factory=Counter)  # by place: "on a GPU", "in a simulator"...
    not_run: Counter[str] = field(default_factory=Counter)  # by reason
    failed: int = 0

    def __add__(self, other: "Report") -> "Report":
        return Report(self.passed + other.passed, self.not_run + other.not_run, self.failed + other.failed)


class Backend(ABC):
    name: str  # as in `--backend`
    folder: str  # under the output folder; it must not shadow a package that generated code imports

    def refusal(self, op: Op, variant: Variant) -> str | None:
        """Why these dtypes cannot be generated, naming what the target lacks; None if they can."""
        return None

    def shared_files(self) -> Mapping[str, str]:
        """Text by path within the folder. It does not depend on which ops are generated."""
        return {}

    @abstractmethod
    def op_files(self, op: Op, variants: Sequence[Variant]) -> Mapping[str, str]:
        """Text by path within the folder, for the variants that were not refused; there is at least one.

        The core formats Python and C++, and adds the header.
        """

    @abstractmethod
    def run(
        self,
        op: Op,
        folder: Path,
        inputs: Mapping[str, Array | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Array],
    ) -> None:
        """Fill `outputs` by running the code generated in `folder`.

        The call has been checked and has elements to compute. Inputs that were left out are None, and the
        rest may have any non-negative strides. Outputs are row-major, and share memory with nothing.
        """

    @abstractmethod
    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        """Build and run the tests generated in `folder`, on a board if there is one."""

    def explain(self, op: Op, variant: Variant, soc: str) -> Sequence[str]:
        """Lines on lowering, tiles and buffer use."""
        return ()

    def variants(self, op: Op) -> list[Variant]:
        return [v for v in op.variants if v.formula is not None and self.refusal(op, v) is None]


@cache
def _entry_points() -> Mapping[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="opreg.backends")}


def backend_names() -> list[str]:
    return sorted(_entry_points())


def get_backend(name: str) -> Backend:
    if name not in _entry_points():
        raise ValueError(f"unknown backend `{name}`{suggest(name, backend_names())}")
    backend: Backend = _entry_points()[name].load()
    return backend
