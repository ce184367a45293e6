"""The door through which every generator comes in: the entry point group `opreg.backends`."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, Self

from opreg.board import Chip, Finding
from opreg.collecting import no_collections
from opreg.dtypes import Array
from opreg.errors import Unsupported, suggest
from opreg.op import FORMS, Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.settings import Settings

if TYPE_CHECKING:
    from opreg.costs import Tiled

CUDA: Final = "cuda"
ExportTarget = Chip | Literal["cuda"]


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
    forms: frozenset[str] = frozenset()  # the keys of `opreg.op.FORMS` that it has
    exported_forms: frozenset[str] = frozenset()  # and those that its `export` has
    settings = Settings()  # the project's, on the copy that `configured` gives

    def configured(self, settings: Settings) -> Self:
        twin = copy.copy(self)
        object.__setattr__(twin, "settings", settings)  # a subclass may be a frozen dataclass
        return twin

    def refusal(self, op: Op, variant: Variant) -> str | None:
        """Why these dtypes cannot be generated, naming what the target lacks; None if they can."""
        return None

    def why_refused(self, op: Op, variant: Variant) -> str | None:
        """For a form that it does not list, or else its own `refusal`."""
        for form, words in FORMS.items():
            if form in op.forms and form not in self.forms:
                return f"the {self.name} backend does not have {words} yet"
        return self.refusal(op, variant)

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

        The call has been checked and has elements to compute. An input that was left out is None, and one
        given as a number is still that. Arrays may have any non-negative strides. Outputs are row-major,
        and share memory with nothing, except that one which `updates` an input is that very array.
        """

    @abstractmethod
    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        """Build and run the tests generated in `folder`, on a board if there is one."""

    def explain(self, op: Op, variant: Variant, soc: str) -> Sequence[str]:
        """Lines on lowering, tiles and buffer use."""
        return ()

    def tiled(self, op: Op, plan: Plan, chip: Chip) -> Sequence["Tiled"]:
        """How each step of a call runs on an Ascend chip, for `explain --shape`. A host backend has none."""
        return ()

    def export(self, op: Op, variants: Sequence[Variant], target: ExportTarget) -> Mapping[str, str]:
        """Text by path: one kernel and its test, as if written by hand. Neither may need opreg.

        No variant was refused, and there is at least one. The core formats the files and adds the licence.
        """
        raise Unsupported(f"the {self.name} backend cannot export; `opreg gen` writes its code")

    def commands(self) -> Mapping[str, Callable[..., None]]:
        """Subcommands of `opreg` that this backend brings, as functions that Typer can read."""
        return {}

    def findings(self) -> Sequence[Finding]:
        """What `opreg doctor` should say of the headers and tools that only this backend needs."""
        return ()

    def cpu_route(self) -> AbstractContextManager[str | None]:
        """Within it, a user's kernel that has imported this backend's vendor package runs on the CPU.

        It gives the name of that route, or None if the package is not in use.
        """
        return nullcontext()

    def torch_function(self, folder: Path, op_name: str) -> Callable[..., Any]:
        """The function on torch tensors that was generated in `folder`."""
        raise Unsupported(f"the {self.name} backend has no functions on torch tensors")

    def variants(self, op: Op) -> list[Variant]:
        return [v for v in op.variants if v.formula is not None and self.why_refused(op, v) is None]


@cache
def _entry_points() -> Mapping[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="opreg.backends")}


def backend_names() -> list[str]:
    return sorted(_entry_points())


def get_backend(name: str) -> Backend:
    if name not in _entry_points():
        raise ValueError(f"unknown backend `{name}`{suggest(name, backend_names())}")
    return _loaded(_entry_points()[name])


@cache
@no_collections()
def _loaded(entry: EntryPoint) -> Backend:
    backend: Backend = entry.load()
    return backend
