"""The start of an exported function on torch tensors: its checks, its extents and its outputs.

It does the dispatcher's work for one op, in the plain statements that its author would have written.
"""

import builtins
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from opreg.emit.excerpts import functions_for
from opreg.emit.lining import declared_place
from opreg.emit.names import PYTHON_RESERVED, Names
from opreg.emit.spelling import python_expression, python_literal, python_parameters
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.runtime.dispatch import ALL_AXES, REST, Attribute, Dim, Operand, spell_dims
from opreg.runtime.dispatch.arguments import default_of

_HELPERS = Path(__file__).with_name("torch_helpers.py")


class Checks:
    """After `lines`:

    - each input is a tensor of its declared shape, with a stride of 0 where it broadcasts. A number has
      become one, in float32 if it is a float. An optional input with a declared shape may be None;
    - an axis written `@dim` lies where an input's type has it, and where `dim` says in an output;
    - each output is an empty row-major tensor under the spec's name, or else the input that it updates;
    - the variables that the attributes below name are bound.

    Raises `Unsupported` if one of the spec's names would hide a global that the function reads.
    """

    module = "torch"  # an export for another library of arrays overrides this, and the five methods below

    def __init__(self, op: Op, variants: Sequence[Variant], reserved: Iterable[str] = ()) -> None:
        """`reserved` is the globals that the rest of the function reads."""
        self.signature = signature = op.signature
        self.variants, self._usual_dtypes = variants, op.usual_dtypes
        given = [*signature.parameters, *(output.name for output in signature.outputs)]
        self.names = Names([*PYTHON_RESERVED, "torch", "math", *reserved, *given])  # for further variables
        self.lines: list[str] = []
        self.dtypes: dict[str, str] = {}  # by type variable
        self.extents: dict[str, str] = {}  # by named axis
        self.rest = self.names.fresh("shape" if self._is_unnamed else "batch")  # the shape of `...`
        self.chosen: dict[str, str] = {}  # by axis attribute, or ALL_AXES: positions in `rest`, ascending
        self.device = self.names.fresh("device")

        self._types()
        self._numbers()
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
        self._refuse_shadowing([op.name, *given], reserved)

    def spelt(self, dtype: str) -> str:
        return f"torch.{dtype}"

    def dtype_of(self, tensor: str) -> str:
        return f"{tensor}.dtype"

    def dtype_or(self, value: str, otherwise: str) -> str:
        return f'getattr({value}, "dtype", {otherwise})'

    def count_of(self, tensor: str) -> str:
        return f"{tensor}.numel()"

    def on(self, device: str) -> str:
        """The argument, after others, that puts a tensor on a device."""
        return f", {device}"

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
        return functions_for(self.lines, _HELPERS.read_text(encoding="utf-8"))

    def copy_private_formats(self) -> None:
        """For a function that runs on an NPU, where an input's strides may not describe its memory."""
        names = ", ".join(each.name for each in self.signature.inputs)
        if len(self.signature.inputs) == 1:
            self.lines.insert(0, f"{names} = _in_base_format({names})")
        else:
            self.lines.insert(0, f"{names} = [_in_base_format(each) for each in ({names})]")

    def dtype(self, operand: Operand) -> str:
        return self.dtypes.get(operand.dtype, self.spelt(operand.dtype))

    def default(self, operand: Operand) -> str:
        """An expression for the number that an optional input stands for."""
        dtypes = dict.fromkeys(variant.tensors[operand.name] for variant in self.variants)
        values = {dtype: _number(default_of(operand, dtype)) for dtype in dtypes}
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        listed = ", ".join(f"{self.spelt(dtype)}: {value}" for dtype, value in values.items())
        return f"{{{listed}}}[{self.dtype(operand)}]"

    def size(self, axis: str) -> str:
        """An expression for the elements along a named axis, or along those that are chosen at the call."""
        if axis in self.chosen:
            return f"math.prod([{self.rest}[_k] for _k in {self.chosen[axis]}])"
        axes = dict(self.signature.products).get(axis, [axis])
        counts = [f"math.prod({self.rest})" if each == REST else self.extents[each] for each in axes]
        return counts[0] if len(counts) == 1 else f"({' * '.join(counts)})"

    def has_words(self, variant: Variant) -> str:
        """A condition that holds in the calls that choose this variant's words."""
        return " and ".join(f'{name} == "{word}"' for name, word in variant.words.items())

    def scalar(self, name: str) -> str:
        """An expression for what a `scalar` node reads."""
        for derived in self.signature.derived:
            if derived.name == name:
                value = python_expression(derived.expression)
                value = re.sub(r"\bsize_\w+", lambda size: self.scalar(size[0]), value)
                return f"float({value})" if derived.dtype == "float32" else value
        for axis in self.signature.sized:
            if name in (f"size_{axis}", f"count_{axis}"):
                return self.size(axis) if name.startswith("size") else f"float({self.size(axis)})"
        return name

    def shape(self, dims: Sequence[Dim]) -> str:
        """An expression for a declared shape."""
        if len(dims) == 1 and dims[0].is_rest:
            return self.rest
        words = [f"*{self.rest}" if dim.is_rest else self._extent_of(dim) for dim in dims]
        return f"({words[0]},)" if len(words) == 1 else f"({', '.join(words)})"

    @property
    def _is_unnamed(self) -> bool:
        return all(operand.is_unnamed for operand in self.signature.inputs)

    def _may_be_number(self, operand: Operand) -> bool:
        return operand.bare and len(self.signature.inputs) > 1

    def _is_tensor(self, operand: Operand) -> bool:
        return operand.default is None and not self._may_be_number(operand)

    def _require(self, unless: str, error: str, message: str) -> None:
        prefix = "f" if "{" in message else ""
        self.lines += [f"if {unless}:", f'    raise {error}({prefix}"{message}")']

    def _tensor_among(self, operands: Sequence[Operand]) -> str:
        sure = [operand.name for operand in operands if self._is_tensor(operand)]
        return sure[0] if sure else f"_first_tensor({', '.join(operand.name for operand in operands)})"

    def _dtype_among(self, operands: Sequence[Operand]) -> str:
        """That of inputs which share a type variable. If all are left out, it has its usual one."""
        if any(operand.default is None for operand in operands):
            given = self._tensor_among(operands)
            if given.isidentifier() and given != self._tensor_among(self.signature.inputs):
                return self.dtype_or(given, '"no tensor"')  # nothing has checked it yet
            return self.dtype_of(given)
        variable = operands[0].dtype
        leader = self._usual_dtypes.get(variable)
        usual = self.dtypes[leader] if leader else self.spelt(self.variants[0].dtypes[variable])
        for operand in reversed(operands):
            usual = self.dtype_or(operand.name, usual)
        return usual

    def _leader_of(self, variable: str) -> str | None:
        """The variable whose dtype this one has in any call, or else one of a fixed few, as a weight does."""
        leader = self._usual_dtypes.get(variable)
        if leader is None or not self.dtypes.get(leader, "").isidentifier():
            return None
        others, rest = self._beside(leader, variable), [v for v in self.variants[0].dtypes if v != variable]
        exported = {(self._dtypes(variant, rest), variant.dtypes[variable]) for variant in self.variants}
        admitted = {
            (self._dtypes(variant, rest), own)
            for variant in self.variants
            for own in (variant.dtypes[leader], *others)
        }
        return leader if admitted == exported else None

    def _beside(self, leader: str, variable: str) -> list[str]:
        """The dtypes that a variable has where they are not its leader's."""
        return sorted({v.dtypes[variable] for v in self.variants if v.dtypes[variable] != v.dtypes[leader]})

    def _types(self) -> None:
        signature, options, implied = self.signature, [], []
        independent: dict[str, int] = {}  # how many dtypes each variable may have that follows no other
        if self.on(self.device):
            first = self._tensor_among(signature.inputs)
            if first.isidentifier():  # a NumPy array has a device too, and would fail later, by its dtype
                self._require(
                    f"not isinstance({first}, torch.Tensor)", "TypeError", f"{first} must be a torch tensor"
                )
            self.lines.append(f"{self.device} = {first}.device")
        for variable in self.variants[0].dtypes:
            found = list(dict.fromkeys(self._dtypes(variant, [variable]) for variant in self.variants))
            setter = next((a.name for a in signature.attrs if a.sets == variable), None)
            typed = [operand for operand in signature.inputs if operand.dtype == variable]
            if len(found) == 1 and not setter:
                self.dtypes[variable] = found[0]
                continue
            self.dtypes[variable] = name = setter or self.names.fresh(variable)
            if not (setter or typed):
                implied.append(variable)
                continue
            if not setter:
                self.lines.append(f"{name} = {self._dtype_among(typed)}")
            options.append(variable)
            plain = list(dict.fromkeys(variant.dtypes[variable] for variant in self.variants))
            if leader := self._leader_of(variable):
                plain = self._beside(leader, variable)
                found = [self.dtypes[leader], *map(self.spelt, plain)]
                plain.insert(0, f"{{{found[0]}}}")
            else:
                independent[variable] = len(found)
            message = f"{setter or typed[0].name} is {{{name}}}, but must be one of {', '.join(plain)}"
            self._require(f"{name} not in [{', '.join(found)}]", "TypeError", message)
        chosen = f"({', '.join(self.dtypes[variable] for variable in options)})"
        rows = {f"({self._dtypes(variant, options)})": variant for variant in self.variants}
        if math.prod(independent.values()) > len({self._dtypes(v, independent) for v in self.variants}):
            self._require(
                f"{chosen} not in [{', '.join(rows)}]", "TypeError", f"there is no kernel for {{{chosen}}}"
            )
        for variable in implied:
            table = ", ".join(f"{row}: {self._dtypes(variant, [variable])}" for row, variant in rows.items())
            self.lines.append(f"{self.dtypes[variable]} = {{{table}}}[{chosen}]")

    def _numbers(self) -> None:
        for operand in filter(self._may_be_number, self.signature.inputs):
            name = value = operand.name
            if operand.default is not None:
                value = f"{self.default(operand)} if {name} is None else {name}"
            unrounded = ", rounded=False" if operand.scales else ""
            arguments = f'"{name}", {value}, {self.dtype(operand)}{self.on(self.device)}{unrounded}'
            self.lines.append(f"{name} = _as_tensor({arguments})")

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
        name, start = attribute.name, len(self.lines)
        if attribute.type == "int":
            self._require(f"not isinstance({name}, int)", "TypeError", f"{name} must be an integer")
            attribute = attribute._replace(
                min=-(2**31) if attribute.min is None else attribute.min,
                max=2**31 - 1 if attribute.max is None else attribute.max,
            )
        elif attribute.type in self.dtypes and any("int" in v.dtypes[attribute.type] for v in self.variants):
            arguments = f'"{name}", {name}, {self.dtypes[attribute.type]}' + self.on('"cpu"')
            self.lines.append(f"_as_tensor({arguments})  # it must fit")
        if attribute.choices:
            choices = list(attribute.choices)
            self._require(f"{name} not in {choices}", "ValueError", f"{name} must be one of {choices}")
        elif (attribute.min, attribute.max) != (None, None):
            ends = [self.extents[e] if isinstance(e, str) else e for e in (attribute.min, attribute.max)]
            rule = " <= ".join(str(word) for word in (ends[0], name, ends[1]) if word is not None)
            self._require(f"not {rule}", "ValueError", f"{name} is {{{name}}}, but {rule} must hold")
        if attribute.may_be_none:
            checks = [f"    {line}" for line in self.lines[start:]]
            self.lines[start:] = [f"if {name} is None:", f"    {name} = math.nan"]
            self.lines += ["else:", *checks] if checks else []

    def _extents(self) -> None:
        """An extent comes from the first input that must have all of it, or else from all that may."""
        signature = self.signature
        if signature.broadcast == "axis":
            if len(signature.inputs) != 2:
                raise Unsupported(
                    "an exported function lines up two inputs by `broadcast: axis`, and no more"
                )
            pair = ", ".join(operand.name for operand in signature.inputs)
            self.lines.append(f"{pair} = _lined_up(axis, {pair})")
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

    def _broadcasts(self, dim: Dim) -> bool:
        return dim.broadcasts and len(self.signature.inputs) > 1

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
            message = f"{name} has shape {{list({name}.shape)}}, not [{spell_dims(shape)}]"
            self._require(wrong, "ValueError", message)
        if axis == REST:
            after = position + 1 - len(shape)
            return f"{name}.shape" + (f"[{position or ''}:{after or ''}]" if named else "")
        extent = f"{name}.shape[{position if rest is None or position < rest else position - len(shape)}]"
        if segments := shape[position].segments:
            known = [self._extent_of(each) for each in segments if axis not in each.axes]
            units = [
                Dim(tuple(f for f in each.factors if f != axis)) for each in segments if axis in each.axes
            ]
            left = f"max({' - '.join([extent, *known])}, 0)"
            return (
                f"{left} // ({' + '.join(self._extent_of(each) or '1' for each in units)} or 1)"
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

    def _extent_of(self, dim: Dim) -> str:
        return " + ".join(self._product(each.factors) for each in dim.segments or [dim])

    def _product(self, factors: Sequence[str | int]) -> str:
        return " * ".join(str(f) if isinstance(f, int) else self.extents[f] for f in factors)

    def _shapes(self) -> None:
        for operand in self.signature.inputs:
            name, shape, lines = operand.name, self.shape(operand.shape), []
            arguments = f'"{name}", {name}, {self.dtype(operand)}{self.on(self.device)}'
            plain = [dim for dim in self._sources.get(name, ()) if len(dim.factors) == 1]
            if not any(map(self._broadcasts, operand.shape)):
                is_known = f"{self.dtype(operand)} = {self.dtype_of(name)}" in self.lines
                is_known = is_known and name == self._tensor_among(self.signature.inputs)  # gave the device
                if len(plain) < len(operand.shape) or not operand.shape:
                    lines.append(f"_check({arguments}, {shape})")
                elif not is_known:
                    lines.append(f"_check({arguments})")
            else:
                if not self._may_be_number(operand):
                    lines.append(f"_check({arguments})")
                lines.append(f'{name} = _expanded("{name}", {name}, {shape}{_alignment(operand)})')
            if operand.default is not None and not self._may_be_number(operand):
                lines = [f"if {name} is not None:", *(f"    {line}" for line in lines)]
            self.lines += lines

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

    def _placed_shape(self, dims: Sequence[Dim]) -> str:
        for dim in dims:
            if dim.at:
                others = self.shape([each for each in dims if each != dim])
                return f"_with_axis({others}, {dim.at}, {self._extent_of(dim)})"
        return self.shape(dims)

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
            if is_read or name in ("torch", "math", *reserved) or (name == "int" and ", int)" in text):
                raise Unsupported(
                    f"the exported file needs the name `{name}` for itself; rename it in the spec"
                )

    def _dtypes(self, variant: Variant, variables: Iterable[str]) -> str:
        return ", ".join(self.spelt(variant.dtypes[variable]) for variable in variables)


def _alignment(operand: Operand) -> str:
    """The further arguments of `_expanded`."""
    rest = next((k for k, dim in enumerate(operand.shape) if dim.is_rest), 0)
    exact = [
        k if k < rest else k - len(operand.shape) for k, d in enumerate(operand.shape) if not d.broadcasts
    ]
    exact = [k for k in exact if not operand.shape[k].is_rest]
    arguments = f", exact={exact}" if exact else ""
    return f"{arguments}, leading={rest}" if rest and not operand.bare else arguments


def _number(value: float) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "math.inf" if value > 0 else "-math.inf"
    return python_literal(value)
