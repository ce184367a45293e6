"""Parse a tensor's type, such as `T[B, N|1, ..., (2, H)]`, into the dispatcher's terms."""

import re

from opreg.dtypes import dtype_spelt
from opreg.runtime.dispatch import MAX_RANK, factors_of, is_unrolled
from opreg.spec.model import NAME_PATTERN

_FACTOR = rf"(?:{NAME_PATTERN}|[1-9][0-9]{{0,8}})"
_TERM = re.compile(rf"(?:\.\.\.|{_FACTOR})(?:\|1)?|\({_FACTOR}(?:,{_FACTOR})+\)")
_TYPE = re.compile(rf"(?P<dtype>{NAME_PATTERN})(?:\[(?P<axes>.*)\])?")
LONGEST_TYPE = 400


def parse_type(text: str) -> tuple[str, tuple[str, ...] | None]:
    """The dtype or type variable, and the terms of the shape; None if it is bare. Raises ValueError."""
    packed = re.sub(r"\s*([][(),|])\s*", r"\1", text.strip()[:LONGEST_TYPE])
    if not (found := _TYPE.fullmatch(packed)):
        raise ValueError(
            "a type is a dtype or type variable with optional axes, such as `T` or `T[N, C, ...]`"
        )
    dtype = dtype_spelt(found["dtype"]) or found["dtype"]
    if found["axes"] is None:
        return dtype, None
    written = re.split(r",(?![^(]*\))", found["axes"]) if found["axes"] else []
    for term in (term for term in written if not _TERM.fullmatch(term)):
        raise ValueError(f"`{term}` is not an axis; write `C`, `C|1`, `...` or a product such as `(2, H)`")
    terms = tuple(term.strip("()").replace(",", "*") for term in written)
    factors = [factor for term in terms for factor in factors_of(term) if factor != "1"]
    if sum(map(is_unrolled, factors)) > 1:
        raise ValueError("a tensor can have only one short literal axis; name the others")
    for factor in (factor for factor in factors if factors.count(factor) > 1):
        raise ValueError(f"`{factor}` appears twice in one type")
    if len(terms) > MAX_RANK:
        raise ValueError(f"this type has {len(terms)} axes, and the limit is {MAX_RANK}")
    return dtype, terms


def spell_type(dtype: str, terms: tuple[str, ...] | None) -> str:
    if terms is None:
        return dtype
    return f"{dtype}[{', '.join(f'({t})'.replace('*', ', ') if '*' in t else t for t in terms)}]"
