"""The shapes of an op's outputs. A bare one has the axes of its value."""

from collections.abc import Mapping, Sequence

from opreg.ir.axis_orders import axis_orders
from opreg.ir.frontend import Translation
from opreg.runtime.dispatch import Dim, Operand, Signature
from opreg.spec.document import Document


def output_of_one_step(
    output: Operand,
    reduced: str | None,
    signature: Signature,
    translations: Sequence[Translation],
    document: Document,
) -> Operand:
    """It has every axis of the op, or all but the reduced one."""

    def report(message: str) -> None:
        document.report(("outputs", output.name), message)

    if reduced is None:
        return output._replace(bare=False)
    name, is_named = output.name, any(reduced in operand.axes for operand in signature.inputs)
    varies = {reduced in each.graph.stores[port].along for each in translations for port in output.ports}
    if output.bare and varies == {False}:
        if is_named and Dim((reduced,)) not in output.shape:
            report(f"give the axes of `{name}`, without `{reduced}`")
        return output._replace(bare=False, reduced=True, keepdim=translations[0].keepdims.get(name))
    if False in varies and not is_named:
        report(f"`{name}` has one value for each row; leave its type bare")
    elif False in varies and reduced in output.axes:
        report(f"`{name}` has one value for each row; take `{reduced}` out of its type")
    return output._replace(bare=False)


def output_of_steps(
    output: Operand, signature: Signature, by_words: Mapping[str, Translation], document: Document
) -> Operand:
    is_one_value = [output.name in translation.graph.stores for translation in by_words.values()]
    if any(is_one_value) and not all(is_one_value):
        document.report(("outputs", output.name), f"`{output.name}` has segments for some words only")
    if not output.bare or not all(is_one_value):
        return output._replace(bare=False)
    if any(output.name in translation.keepdims for translation in by_words.values()):
        message = f"`keepdim` is for an op with one reduced axis; give `{output.name}` its axes, with a 1"
        document.report(("outputs", output.name), message)
    shapes = {
        words: _as_dims(axis_orders(each.graph, signature)[each.graph.stores[output.name]], signature)
        for words, each in by_words.items()
    }
    first = next(iter(shapes.values()))
    by_choice = tuple(shapes.items()) if len(set(shapes.values())) > 1 else ()
    return output._replace(
        shape=max(shapes.values(), key=len) if by_choice else first, shapes=by_choice, bare=False
    )


def _as_dims(axes: Sequence[str], signature: Signature) -> tuple[Dim, ...]:
    """Axes that an input has as one dim, or places by an attribute, stay so."""
    known = [dim for operand in signature.inputs for dim in operand.shape if dim.factors == dim.axes]
    shape: list[Dim] = []
    while axes:
        fitting = [
            dim._replace(broadcasts=False) for dim in known if dim.axes == tuple(axes[: len(dim.axes)])
        ]
        alone = Dim((int(axes[0]) if axes[0].isdigit() else axes[0],))
        shape.append(max(fitting, key=lambda dim: len(dim.axes), default=alone))
        axes = axes[len(shape[-1].factors) :]
    return tuple(shape)
