"""A loaded op: its spec, its signature, and a graph for each choice of dtypes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opreg.dtypes import DType
from opreg.ir import Graph
from opreg.runtime.dispatch import Plan, Signature
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue
from opreg.spec.document import Document
from opreg.spec.model import Spec


@dataclass(frozen=True, eq=False)
class Variant:
    """One choice of dtypes."""

    label: str  # "float16", or "float16-int8" where the first dtype does not tell it from the others
    dtypes: Mapping[str, DType]  # by type variable
    tensors: Mapping[str, DType]  # by input and output
    formula: Graph | None  # None if the spec has only an oracle

    @property
    def graph(self) -> Graph:
        if self.formula is None:
            raise ValueError("the spec has no `semantics`")
        return self.formula

    @property
    def dtype(self) -> DType:
        """The dtype by which users know this variant: that of its first type variable, or first input."""
        return self.label.partition("-")[0]


@dataclass(frozen=True, eq=False)
class Op:
    spec: Spec
    signature: Signature
    variants: tuple[Variant, ...]

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def port_tensors(self) -> Mapping[str, str]:
        """The tensor behind each port: inputs first, then outputs."""
        operands = (*self.signature.inputs, *self.signature.outputs)
        return {port: operand.name for operand in operands for port in operand.ports}

    def variant(self, label: str) -> Variant:
        return {variant.label: variant for variant in self.variants}[label]

    def variant_of(self, plan: Plan) -> Variant:
        return next(variant for variant in self.variants if variant.dtypes == plan.dtypes)

    def run(self, *args: Any, backend: str = "numpy", out: Any = None, **keywords: Any) -> Any:
        """Generate the op for a backend and run it on NumPy arrays. Several outputs come as a tuple.

        Raises `Unsupported` if the backend refuses these dtypes.
        """
        from opreg.run import run  # running needs the whole compiler, which is built on this module

        return run(self, backend, args, keywords, out)


def load(op: str | Path, specs: Path = PROJECT_SPECS) -> Op:
    """Load a spec by path, or by name from `specs` and then the built-in catalogue. Raises `SpecError`."""
    return load_file(Catalogue(specs).find(op))


def load_file(path: Path) -> Op:
    from opreg.spec.assemble import assemble

    return assemble(Document.read(path))


def loads(text: str, file: str = "<spec>") -> Op:
    from opreg.spec.assemble import assemble

    return assemble(Document(file, text))
