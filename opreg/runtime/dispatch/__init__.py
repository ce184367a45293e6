"""The dispatcher checks a call against an op's signature, and plans it."""

from .arguments import scalar_dtypes
from .binding import bind
from .overlap import check_overlap
from .plan import Plan, Port, Run, View, collapse, dense_strides, kept_and_reduced
from .shapes import axes_meant, rest_axes, shape_of
from .signature import (
    ALL_AXES,
    INTEGER_RANGES,
    ITEMSIZE,
    LARGEST_FLOATS,
    MAX_RANK,
    REST,
    Attribute,
    Check,
    Derived,
    Dim,
    Group,
    Operand,
    Reduction,
    Signature,
    dims,
    is_parts,
    spell_dims,
)

__all__ = [
    "ALL_AXES",
    "INTEGER_RANGES",
    "ITEMSIZE",
    "LARGEST_FLOATS",
    "MAX_RANK",
    "REST",
    "Attribute",
    "Check",
    "Derived",
    "Dim",
    "Group",
    "Operand",
    "Plan",
    "Port",
    "Reduction",
    "Run",
    "Signature",
    "View",
    "axes_meant",
    "bind",
    "check_overlap",
    "collapse",
    "dense_strides",
    "dims",
    "is_parts",
    "kept_and_reduced",
    "rest_axes",
    "scalar_dtypes",
    "shape_of",
    "spell_dims",
]
