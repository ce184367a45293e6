"""The spec's names and dtypes, in C++."""

import re
from collections.abc import Sequence
from functools import partial

from opreg.dtypes import ITEMSIZE, DType, kind_of
from opreg.emit import CPP_RESERVED, Names
from opreg.emit.type_arguments import TypeArguments
from opreg.op import Op

_ELEMENT_TYPES = {"float32": "float", "float16": "Half", "bfloat16": "BFloat16", "bool": "bool"}
# What our own code declares or calls, and the variables that bisheng has built in.
_OUR_NAMES = """
    at block block_idx block_num core error get_block_idx in lane_numbers line opreg out pipe_barrier product
    pto run select_scratch set_mask_norm set_vector_mask shared space stream tile trip turn ub walk workspace
""".split()  # noqa: SIM905


def scope() -> Names:
    return Names([*CPP_RESERVED, *_OUR_NAMES], macros=True)


def keeps_its_case(name: str) -> bool:
    """A name such as H or T2 is no macro's, and stays as the spec has it. The rest become lower case."""
    return re.fullmatch("[A-HJ-Z][0-9]?", name) is not None


def element_type(dtype: str, op: Op) -> str:
    """For a dtype, a type variable, or an attribute that chooses among words."""
    if dtype in ITEMSIZE:
        return _ELEMENT_TYPES.get(dtype, f"{dtype}_t")
    if keeps_its_case(dtype):
        return dtype
    name = f"Type{camel_case(dtype)}"
    # `mode` and `Mode` would have one name.
    for earlier in op.variants[0].choices:
        if earlier == dtype:
            break
        if camel_case(earlier) == camel_case(dtype):
            name += "_"
    return name


def type_arguments(op: Op) -> TypeArguments:
    return TypeArguments(op, partial(element_type, op=op))


def template(parameters: Sequence[str]) -> str:
    return f"template <{', '.join(parameters)}>\n" if parameters else ""


def scalar_type(dtype: DType) -> str:
    if dtype == "int64":
        return "int64_t"
    return {"float": "float", "integer": "int32_t", "bool": "bool"}[kind_of(dtype)]


def camel_case(*words: str) -> str:
    return "".join(part.capitalize() for word in words for part in word.split("_"))
