"""Tell a forward's generated code which gradients its backend has."""

from dataclasses import replace

from opreg.backend import Backend
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Backward


def with_tables(op: Op, backend: Backend) -> Op:
    """The op with `signature.backward`. A backend that refuses a derived op still gives the forward."""
    if op.backward is None:
        return op
    tables = tuple(_for_backend(op, table, backend) for table in op.backward.tables)
    return replace(op, signature=op.signature._replace(backward=tables))


def _for_backend(op: Op, table: Backward, backend: Backend) -> Backward:
    derivation = op.backward
    assert derivation
    able = [variant for variant in derivation.variants if table.serves(variant.key)]

    def refusals_of(name: str) -> tuple[tuple[str, str], ...]:
        reasons = {variant.key: _why_refused(derivation.op(name), variant, backend) for variant in able}
        return tuple((key, reason) for key, reason in reasons.items() if reason)

    def is_generated(name: str) -> bool:
        return bool(backend.variants(derivation.op(name)))

    return table._replace(
        calls=tuple(
            c._replace(refusals=refusals_of(c.op), is_generated=is_generated(c.op)) for c in table.calls
        ),
        forward=table.forward if table.forward and is_generated(table.forward) else None,
        refusals=refusals_of(table.forward) if table.forward else (),
    )


def _why_refused(derived: Op, variant: Variant, backend: Backend) -> str | None:
    """For the variants of a derived op whose tensors agree with those of this variant of the forward."""
    known = {**variant.tensors, **{f"grad_{name}": dtype for name, dtype in variant.tensors.items()}}
    fitting = [
        own
        for own in derived.variants
        if all(own.tensors[name] == known.get(name, own.tensors[name]) for name in derived.spec.inputs)
    ]
    if not fitting:
        return f"{derived.name} has no such dtypes"
    return next(filter(None, (backend.why_refused(derived, own) for own in fitting)), None)
