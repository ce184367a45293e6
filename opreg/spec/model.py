"""The spec format. `opreg schema` publishes these classes, descriptions included."""

import keyword
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from opreg.dtypes import DTYPES, dtype_spelt

FORMAT_VERSION = 1
MOST_NAMES = 32
NAME_PATTERN = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*"


def _not_keyword(name: str) -> str:
    if keyword.iskeyword(name):
        raise ValueError(f"`{name}` is a Python keyword; choose another name")
    return name


def _one_line(text: str) -> str:
    """Comments and docstrings quote this text, so control characters become spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Name = Annotated[
    str, StringConstraints(pattern=f"^{NAME_PATTERN}$", max_length=64), AfterValidator(_not_keyword)
]
Word = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$", max_length=64)]
Line = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_one_line)]
DTypeName = Annotated[str, AfterValidator(lambda s: dtype_spelt(s) or s), Field(examples=list(DTYPES))]
DTypeList = Annotated[
    list[DTypeName],
    Field(min_length=1),
    BeforeValidator(_listed, json_schema_input_type=list[DTypeName] | DTypeName),
]
Row = Annotated[dict[Name, DTypeList], Field(max_length=4)]
Bound = int | float | Name
Extents = Annotated[list[Annotated[int, Field(gt=0, le=2**20)]], Field(min_length=1, max_length=2)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Output(Strict):
    type: str | None = None
    """A dtype or type variable, with optional axes: `T`, `T[N, C, ...]`, `int8[..., (G, group_size)]`."""
    updates: Name | None = None
    """In place of `type`: the input whose memory this output is."""

    @model_validator(mode="after")
    def _has_type(self) -> Self:
        if (self.type is None) == (self.updates is None):
            raise ValueError("an output has either a `type`, or `updates` with the name of an input")
        return self


class Input(Strict):
    type: str
    """A dtype or type variable, with optional axes: `T`, `T[N, C, ...]`, `T[N, (2, R) + Rest]`."""
    default: bool | int | float | Literal["lowest", "highest"] | None = None
    """Makes the input optional: the value of each element when it is left out.

    `lowest` and `highest` are the dtype's finite limits. For integers, so are `-.inf` and `.inf`.
    """
    valid: list[Name] = []
    """Integer attributes that bound the last axes. The formula tests the region with `valid(name)`."""
    range: Annotated[list[int | float | Line], Field(min_length=2, max_length=2)] | None = None
    """The values that tests draw: from the first up to, but not including, the second. As in `[0, N + 1]`."""
    unique: bool = False
    """Tests draw no value of `range` twice, unless it is negative or scatters into another row."""
    sorted: bool = False
    """Tests draw the values of `range` in rising order along the last axis."""


def _type_or_words(schema: dict[str, Any]) -> None:
    del schema["required"]
    schema["anyOf"] = [{"required": ["type"]}, {"required": ["choices"]}]


class Attr(Strict):
    model_config = ConfigDict(json_schema_extra=_type_or_words)

    type: str
    """float, int, bool, axis, dtype, word, or a type variable. Words in `choices` imply word."""
    default: Any = None
    """Without one the attribute is required. For an axis, null means all axes; a number may be None."""
    min: Bound | None = None
    """A number, or the name of an axis."""
    max: Bound | None = None
    """A number, or the name of an axis."""
    choices: list[bool | int | float | Word] = []
    """The only values allowed."""
    sets: Name | None = None
    """For type dtype: the type variable that the caller chooses."""
    after: Name | None = None
    """The input that it follows in a call, as `dim` does in `gather(input, dim, index)`."""

    @model_validator(mode="before")
    @classmethod
    def _spell_type(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("choices"), list):
            has_words = any(isinstance(choice, str) for choice in data["choices"])
            if has_words and data.get("type", "str") in ("str", "string"):
                return {**data, "type": "word"}
        if isinstance(data, dict) and data.get("type") == "dtype" and isinstance(data.get("default"), str):
            return {**data, "default": dtype_spelt(data["default"]) or data["default"]}
        return data


class Axis(Strict):
    max: Annotated[int, Field(gt=0, lt=2**31)]
    """The greatest extent. Calls are checked against it, and programs for longer rows are left out."""


class Tiling(Strict):
    tile: Extents | None = None
    """The extent of the innermost axes after collapsing."""
    view: Extents | None = None
    """PyPTO only: the block that one loop trip covers."""


def _expanded(value: Any) -> Any:
    return value if isinstance(value, dict) else {"type": value}


class Spec(Strict):
    """One operator."""

    format: Literal[1] = 1
    """The version of this format."""
    name: Name
    """The op's name, and that of its generated functions."""
    summary: Line = ""
    """One sentence that says what the op does."""
    source: Line = ""
    """Where the definition comes from."""
    dtypes: Annotated[
        list[Row],
        Field(min_length=1, max_length=MOST_NAMES),
        BeforeValidator(_listed, json_schema_input_type=list[Row] | Row),
    ] = [{}]
    """The dtypes of each type variable, or a list of such rows. `U: T` makes U follow T."""
    axes: dict[Name, Axis] = Field(default={}, max_length=MOST_NAMES)
    """What is known of a named axis."""
    inputs: dict[Name, Annotated[Input, BeforeValidator(_expanded, json_schema_input_type=Input | str)]] = (
        Field(min_length=1, max_length=MOST_NAMES)
    )
    """Tensors, in the order of the call."""
    attrs: dict[Name, Annotated[Attr, BeforeValidator(_expanded, json_schema_input_type=Attr | str)]] = Field(
        default={}, max_length=MOST_NAMES
    )
    """Scalars given at each call."""
    outputs: dict[
        Name, Annotated[Output, BeforeValidator(_expanded, json_schema_input_type=Output | str)]
    ] = Field(min_length=1, max_length=MOST_NAMES)
    """Tensors, in the order of the result."""
    broadcast: Literal["numpy", "axis", "none"] = "numpy"
    """How inputs without named axes line up. `axis` adds the keyword `axis=-1`, with CINN's rule."""
    batch_invariant: bool = False
    """No bit of a row's result may depend on the rows around it. A call with few long rows is then slower."""
    semantics: str | None = None
    """Assignments that compute the outputs. They are parsed, never executed."""
    oracle: str | None = None
    """PyTorch code that assigns the outputs. Only tests run it."""
    backward: Annotated[list[Name], Field(min_length=1, max_length=MOST_NAMES)] | Name | None = None
    """The inputs whose gradients are derived from `semantics`, or else the name of a spec that gives them."""
    tiling: dict[str, Tiling] = {}
    """By backend. Without it the planner chooses."""
    cases: list[dict[str, Any]] = Field(default=[], max_length=1000)
    """Extra test cases: a shape for each input, and attribute values."""

    @model_validator(mode="after")
    def _has_meaning(self) -> Self:
        if self.semantics is None and self.oracle is None:
            raise ValueError("a spec needs `semantics`, or at least an `oracle`")
        return self
