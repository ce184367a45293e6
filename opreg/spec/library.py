"""Find the specs that a formula calls."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from opreg.errors import SpecError
from opreg.ir.calls import Callee, Library
from opreg.ir.syntax import FormulaError
from opreg.op import Op
from opreg.spec.catalogue import CATALOGUE, Catalogue
from opreg.spec.document import Document
from opreg.spec.model import Spec

CALLED = ".calls"  # beside the copy of a spec in an output folder: the folder of those that it calls
DEEPEST_CALL = 8


class Callees:
    """A name is looked for beside the calling spec, then in the project's specs, and then in the catalogue.

    A spec of the catalogue calls only the catalogue.
    """

    def __init__(
        self, file: Path, specs: Path, callers: Sequence[Path], load: Callable[[Document, "Callees"], Op]
    ) -> None:
        self.file, self.specs, self.callers, self._load = file, specs, callers, load
        self._found: dict[str, Op | FormulaError | None] = {}

    @property
    def library(self) -> Library:
        return Library(self._callee, lambda: self._catalogue.names())

    @property
    def called(self) -> tuple[Spec, ...]:
        """At any depth."""
        ops = [op for op in self._found.values() if isinstance(op, Op)]
        return tuple({spec.name: spec for op in ops for spec in (op.spec, *op.called)}.values())

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(CATALOGUE if self.file.resolve().is_relative_to(CATALOGUE) else self.specs)

    def _callee(self, name: str) -> Callee | None:
        if name not in self._found:
            try:
                self._found[name] = self._op(name)
            except FormulaError as error:
                self._found[name] = error
        op = self._found[name]
        if isinstance(op, FormulaError):
            raise op
        if op is None:
            return None
        if op.spec.semantics is None:
            raise FormulaError(f"`{name}` has no `semantics` to call")
        valid = {name: tensor.valid for name, tensor in op.spec.inputs.items() if tensor.valid}
        return Callee(op.signature, op.spec.semantics, valid, [variant.dtypes for variant in op.variants])

    def afresh(self, name: str) -> Op | None:
        """A spec that this one names but does not inline, so that it may call this one in turn."""
        path = self._path(name)
        if path is None:
            return None
        try:
            return self._load(Document.read(path), Callees(path, self.specs, (), self._load))
        except SpecError as error:
            raise FormulaError(str(error.problems[0])) from None

    def _path(self, name: str) -> Path | None:
        beside = [self.file.with_suffix(CALLED) / f"{name}.yaml", self.file.with_name(f"{name}.yaml")]
        path = next((path for path in beside if self.file.is_file() and path.is_file()), None)
        if path is None and (self._catalogue.own_specs_of(name) or name in self._catalogue.names()):
            return self._catalogue.find(name)
        return path

    def _op(self, name: str) -> Op | None:
        try:
            path = self._path(name)
            if path is None:
                return None
            chain = [*self.callers, self.file.resolve()]
            if path.resolve() in chain:
                cycle = [each.stem for each in chain[chain.index(path.resolve()) :]]
                raise FormulaError(f"specs cannot call each other in a cycle: {' -> '.join([*cycle, name])}")
            if len(chain) >= DEEPEST_CALL:
                raise FormulaError(f"calls of specs nest more than {DEEPEST_CALL} deep")
            return self._load(Document.read(path), Callees(path, self.specs, chain, self._load))
        except SpecError as error:
            raise FormulaError(f"`{name}` cannot be called: {error.problems[0]}") from None
