"""Whether an index is in range. A target that can raise an error lists these as native, and raises there."""

from opreg.functions.table import Function

IN_RANGE = Function("in_range(i, n)", integers="return (i >= 0) & (i < n)", result="bool")
IN_RANGE_WHERE = Function(
    "in_range_where(condition, i, n)",
    integers="return condition & in_range(i, n)",
    result="bool",
    conditions=1,
)
