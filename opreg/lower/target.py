"""What a target can do, as data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from opreg.dtypes import DType
from opreg.functions import Function


@dataclass(frozen=True, eq=False)
class Target:
    """For each function and operand dtype, lowering tries a recipe, the target's own instruction, and
    the function's definition, in that order.

    A recipe is written like a definition, with the function's parameter names (`x` for a cast). Inside
    it, the same function on the same dtype means the bare instruction, so a recipe can mend one.
    """

    name: str
    native: Mapping[str, Collection[DType]]  # by function: the operand dtypes that it gets right
    recipes: Mapping[tuple[str, DType], str] = field(default_factory=dict)
    intrinsics: tuple[Function, ...] = ()  # the target's own instructions, for recipes; list them in `native`
    casts: Collection[tuple[DType, DType]] | None = None  # (from, to); None means all
    cast_recipes: Mapping[tuple[DType, DType], str] = field(default_factory=dict)
    # Narrow integers that are held in a wider one from load to store, and wrapped after each step.
    carriers: Mapping[DType, DType] = field(default_factory=dict)
    # Whether a subtracted mean is corrected by the short formula, which takes one more loop over the row.
    short_means: bool = False
