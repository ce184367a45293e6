"""The start of an exported function on torch tensors: its checks, its extents and its outputs.

It does the dispatcher's work for one op, in the plain statements that its author would have written.
"""

import builtins
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from opreg.emit.excerpts import functions_for
from opreg.emit.lining import declared_place
from opreg.emit.spelling import python_parameters
from opreg.emit.torch_attributes import NUMBER_TYPES, attribute_checks
from opreg.emit.torch_dtypes import DtypeChecks
from opreg.emit.torch_folds import with_dtype_tests_folded
from opreg.emit.torch_reads import with_reads_joined
from opreg.emit.torch_updates import updates_of
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.runtime.dispatch import ALL_AXES, REST, Attribute, Dim, Operand, spell_dims

HELPERS = Path(__file__).with_name("torch_helpers.py")


class Checks(DtypeChecks):
    """After `lines`:

    - each input is a tensor of its declared shape, with a stride of 0 where it broadcasts. A number has
      become one, in float32 if it is a float. An optional input with a declared shape may be None;
    - an axis written `@dim` lies where an input's type has it, and where `dim` says in an output;
    - each output is an empty row-major tensor under the spec's name, or else the input that it updates;
    - the variables that `Terms` names are bound.

    Raises `Unsupported` if one of the spec's names would hide a global that the function reads.
    """

    def __init__(self, op: Op, variants: Sequence[Variant], reserved: Iterable[str] = ()) -> None:
        """`reserved` is the globals that the rest of the function reads."""
        signature = op.signature
        given = [*signature.parameters, *(output.name for output in signature.outputs)]
        super().__init__(op, variants, [*reserved, *given, *NUMBER_TYPES])
        self.updates = updates_of(signature, self.names)
        self._checked: set[str] = set()  # the inputs that are known to be tensors of their dtypes

        self._types()
        self._numbers()
        self._left_out_axes()
        self._places()
        for attribute in signature.attrs:
            if not isinstance(attribute.min, str) and not isinstance(attribute.max, str):
                self._attribute(attribute)
        self._extents()
        self._shapes()
        for attribute in signature.attrs:
            if isinstance(attribute.min, str) or isinstance(attribute.max, str):
                self._attribute(attribute)
        self._outputs()
        self._limits()
        self.lines = with_dtype_tests_folded(with_reads_joined(self.lines))
        self.lines = [*self._required(), *self.lines]
        self._refuse_shadowing([op.name, *given], reserved)

    @property
    def parameters(self) -> list[str]:
        """Those of the exported function."""
        setters = tuple(f"{attribute.name}=" for attribute in self.signature.attrs if attribute.sets)
        return [
            re.sub(r"='(\w+)'$", r"=torch.\1", each) if each.startswith(setters) else each
            for each in python_parameters(self.signature)
        ]

    @property
    def helpers(self) -> list[str]:
        """The source of the functions that `lines` call. They need `torch`, and `lines` may need `math`."""
        return functions_for(self.lines, HELPERS.read_text(encoding="utf-8"))

    @property
    def number_types(self) -> list[str]:
        """What `lines` need from the module `numbers`."""
        return [name for name in NUMBER_TYPES if any(f", {name})" in line for line in self.lines)]

    def guard_inputs(self, copies_private_formats: bool) -> None:
        """The function must then end in `updates.ending`.

        On an NPU, the strides of an input in a private format do not describe its memory.
        """
        names, formats = ", ".join(each.name for each in self.signature.inputs), []
        if copies_private_formats and len(self.signature.inputs) == 1:
            formats = [f"{names} = _in_base_format({names})"]
        elif copies_private_formats:
            formats = [f"{names} = [_in_base_format(each) for each in ({names})]"]
        self.lines = [*self.updates.claims, *formats, *self.updates.copies, *self.lines]

    def _required(self) -> list[str]:
        """A required parameter that follows an optional one has None for a default."""
        required = [operand.name for operand in self.signature.inputs if operand.default is None]
        required += [attribute.name for attribute in self.signature.attrs if attribute.required]
        late = [name for name in required if f"{name}=None" in python_parameters(self.signature)]
        return [f"_require({', '.join(f'{name}={name}' for name in late)})"] if late else []

    def _numbers(self) -> None:
        for operand in filter(self._may_be_number, self.signature.inputs):
            name = value = operand.name
            if operand.default is not None:
                value = f"{self.default(operand)} if {name} is None else {name}"
            unrounded = ", rounded=False" if operand.scales else ""
            arguments = f'"{name}", {value}, {self.dtype(operand)}{self.on(self.device)}{unrounded}'
            self.lines.append(f"{name} = _as_tensor({arguments})")

    def _left_out_axes(self) -> None:
        """As in NumPy, a tensor of type `T[...|1, L|1, S]` may have the shape [S]."""
        for operand in self.signature.inputs:
            leading = list(takewhile(lambda dim: dim.broadcasts, operand.shape))
            if len(leading) > 1 and leading[0].is_rest:
                name, rank = operand.name, len(operand.shape) - 1
                self.lines += [
                    f'if {rank + 1 - len(leading)} <= getattr({name}, "ndim", {rank}) < {rank}:',
                    f"    {name} = {name}[(None,) * ({rank} - {name}.ndim)]",
                ]

    def _places(self) -> None:
        self.lines += [f"{o.name} = {o.updates}" for o in self.signature.outputs if o.updates]
        for operand in self.signature.inputs:
            for position, dim in enumerate(operand.shape):
                if dim.at:
                    name, place = operand.name, declared_place(operand.shape, position)
                    moved = f"{self.module}.moveaxis({name}, {dim.at}, {place})"
                    self.lines.append(
                        f"{name} = {moved}"
                        if operand.default is None
                        else f"{name} = None if {name} is None else {moved}"
                    )

    def _attribute(self, attribute: Attribute) -> None:
        name = attribute.name
        self.lines += attribute_checks(attribute, self.extents)
        if attribute.type in self.dtypes and any("int" in v.dtypes[attribute.type] for v in self.variants):
            arguments = f'"{name}", {name}, {self.dtypes[attribute.type]}' + self.on('"cpu"')
            self.lines.append(f"_as_tensor({arguments})  # it must fit")

    def _extents(self) -> None:
        """An extent comes from the first input that must have all of it, or else from all that may."""
        signature = self.signature
        if signature.broadcast == "axis":
            names = ", ".join(operand.name for operand in signature.inputs)
            targets = names if len(signature.inputs) > 1 else f"[{names}]"
            self.lines.append(f"{targets} = _lined_up(axis, {names})")
        axes = dict.fromkeys(axis for o in (*signature.inputs, *signature.outputs) for axis in o.axes)
        attributes = [attribute.name for attribute in signature.attrs]
        self.extents = {
            axis: axis for axis in (*axes, *signature.free_axes) if axis.isdigit() or axis in attributes
        }
        self._sources: dict[str, list[Dim]] = {}  # by input: the dims whose extents were read from it
        places = [(o, k, dim) for o in signature.inputs for k, dim in enumerate(o.shape)]
        places.sort(key=lambda place: len(place[2].factors))
        for _ in axes:  # a product gives an extent once all its other factors have one
            for operand, position, dim in places:
                unknown = [axis for axis in dim.axes if axis not in self.extents]
                if len(unknown) == 1 and self._is_tensor(operand) and not self._broadcasts(dim):
                    self._bind(unknown[0], self._read(operand, position, unknown[0]))
                    self._sources.setdefault(operand.name, []).append(dim)
        for axis in [axis for axis in axes if axis not in self.extents]:
            shapes = []
            for operand, position, dim in places:
                if axis in dim.axes and (axis == REST or not operand.bare):
                    shape = self._read(operand, position, axis)
                    shape = shape if axis == REST else f"[{shape}]"
                    is_there = operand.default is None or self._may_be_number(operand)
                    shapes.append(shape if is_there else f"[] if {operand.name} is None else {shape}")
            shapes = shapes if axis == REST else ["[1]", *shapes]
            self._bind(
                axis, f"{self.module}.broadcast_shapes({', '.join(shapes)}){'' if axis == REST else '[0]'}"
            )
        self.extents.pop(REST, None)
        for axis in dict.fromkeys([*filter(None, [signature.reduced]), *signature.indexed, *signature.sized]):
            if axis not in self.extents and axis not in dict(signature.products):
                self.chosen[axis] = self.names.fresh("dims" if axis == signature.reduced else f"{axis}_dims")
                rank = f"len({self.rest})"
                found = (
                    f"tuple(range({rank}))" if axis == ALL_AXES else f'_chosen_axes("{axis}", {axis}, {rank})'
                )
                self.lines.append(f"{self.chosen[axis]} = {found}")

    def _bind(self, axis: str, value: str) -> None:
        self.extents[axis] = self.rest if axis == REST else self.names.fresh(axis)
        self.lines.append(f"{self.extents[axis]} = {value}")

    def _read(self, operand: Operand, position: int, axis: str) -> str:
        """An expression for an axis's extent in one dim of an input, whose rank is checked first."""
        name, shape = operand.name, operand.shape
        rest = next((k for k, dim in enumerate(shape) if dim.is_rest), None)
        named = len(shape) - (rest is not None)
        wrong = f"{name}.ndim != {named}" if rest is None else f"{name}.ndim < {named}"
        wrong = wrong if operand.default is None else f"{name} is not None and {wrong}"
        if not operand.bare and not operand.is_unnamed and f"if {wrong}:" not in self.lines:
            self.lines += self._checking(operand)
            message = f"{name} has shape {{list({name}.shape)}}, not [{spell_dims(shape)}]"
            self._require(wrong, "ValueError", message)
        if axis == REST:
            after = position + 1 - len(shape)
            return f"{name}.shape" + (f"[{position or ''}:{after or ''}]" if named else "")
        extent = f"{name}.shape[{position if rest is None or position < rest else position - len(shape)}]"
        if segments := shape[position].segments:
            known = [self.extent_of(each) for each in segments if axis not in each.axes]
            units = [
                Dim(tuple(f for f in each.factors if f != axis)) for each in segments if axis in each.axes
            ]
            left = f"max({' - '.join([extent, *known])}, 0)"
            return (
                f"{left} // ({' + '.join(self.extent_of(each) or '1' for each in units)} or 1)"
                if units != [Dim(())]
                else left
            )
        others = [factor for factor in shape[position].factors if factor != axis]
        if not others:
            return extent
        divisor = self._product(others)
        is_positive = all(isinstance(factor, int) or factor in self.signature.parameters for factor in others)
        if is_positive and len(others) == 1:
            return f"{extent} // {divisor}"
        return f"{extent} // ({divisor}{'' if is_positive else ' or 1'})"

    def _shapes(self) -> None:
        for operand in self.signature.inputs:
            name, shape = operand.name, self.shape(operand.shape)
            plain = [dim for dim in self._sources.get(name, ()) if len(dim.factors) == 1]
            if any(map(self._broadcasts, operand.shape)):
                if not self._may_be_number(operand):
                    self.lines += self._checking(operand)
                expanding = f'{name} = _expanded("{name}", {name}, {shape}{_alignment(operand)})'
                self.lines += self._if_given(operand, expanding)
            elif len(plain) < len(operand.shape) or not operand.shape:
                self.lines += self._checking(operand, shape)
            else:
                self.lines += self._checking(operand)

    def _checking(self, operand: Operand, shape: str = "") -> list[str]:
        """That an input is a tensor of its dtype, on the device, and has any shape that is given."""
        name, dtype = operand.name, self.dtype(operand)
        is_first = name == self._tensor_among(self.signature.inputs)  # it gave the device
        is_known = name in self._checked or (is_first and f"{dtype} = {self.dtype_of(name)}" in self.lines)
        self._checked.add(name)
        if is_known and not shape:
            return []
        arguments = f'"{name}", {name}, [{dtype}]{self.on(self.device)}'
        return self._if_given(operand, f"_check({arguments}, {shape})" if shape else f"_check({arguments})")

    def _if_given(self, operand: Operand, line: str) -> list[str]:
        if operand.default is None or self._may_be_number(operand):
            return [line]
        test = f"if {operand.name} is not None:"
        is_open = self.lines[-2:-1] == [test]
        return [f"    {line}"] if is_open else [test, f"    {line}"]

    def _outputs(self) -> None:
        reduced = self.signature.reduced or ""
        for output in self.signature.outputs:
            if output.updates:
                continue
            shape, gone = self._placed_shape(output.shape), Dim((reduced,))
            if output.shapes:
                table = ", ".join(f'"{words}": {self._placed_shape(dims)}' for words, dims in output.shapes)
                words = ' + "-" + '.join(self.variants[0].words)
                shape = f"{{{table}}}[{words}]"
            if output.reduced and reduced in self.chosen:
                dims = self.chosen[reduced]
                shape = f"[_n for _k, _n in enumerate({self.rest}) if _k not in {dims}]"
                kept = f"[1 if _k in {dims} else _n for _k, _n in enumerate({self.rest})]"
            elif output.reduced:
                shape = self.shape([dim for dim in output.shape if dim != gone])
                kept = self.shape([Dim((1,)) if dim == gone else dim for dim in output.shape])
            if output.reduced and output.keepdim:
                shape = f"{kept} if {output.keepdim} else {shape}"
            arguments = f"{shape}, dtype={self.dtype(output)}" + self.on(f"device={self.device}")
            self.lines.append(f"{output.name} = {self.module}.empty({arguments})")

    def _limits(self) -> None:
        signature = self.signature
        for axis, most in signature.bounds:
            self._require(
                f"{self.size(axis)} > {most}", "ValueError", f"{axis} may have {most} elements at most"
            )
        for count, axis in signature.selections:
            message = f"topk chooses {{{count}}} elements, but {axis} has fewer"
            self._require(f"{count} > {self.size(axis)}", "ValueError", message)
        for axis in signature.needs_elements:
            wanted = " + ".join(self.count_of(output.name) for output in signature.outputs)
            message = "the reduced axis is empty, and this reduction has no value for that"
            self._require(f"{self.size(axis)} == 0 and {wanted}", "ValueError", message)

    def _refuse_shadowing(self, names: Sequence[str], reserved: Iterable[str]) -> None:
        scalars = [self.scalar(derived.name) for derived in self.signature.derived]
        in_function = "\n".join(["float(", *self.lines, *scalars])
        for position, name in enumerate(names):
            text = in_function if position else "\n".join([in_function, *self.helpers])
            is_read = hasattr(builtins, name) and re.search(rf"(?<![\w.]){name}\(", text)
            if is_read or name in ("torch", "math", *self.number_types, *reserved):
                raise Unsupported(
                    f"the exported file needs the name `{name}` for itself; rename it in the spec"
                )


def _alignment(operand: Operand) -> str:
    """The further arguments of `_expanded`."""
    rest = next((k for k, dim in enumerate(operand.shape) if dim.is_rest), 0)
    exact = [
        k if k < rest else k - len(operand.shape) for k, d in enumerate(operand.shape) if not d.broadcasts
    ]
    exact = [k for k in exact if not operand.shape[k].is_rest]
    arguments = f", exact={exact}" if exact else ""
    return f"{arguments}, leading={rest}" if rest and not operand.bare else arguments
