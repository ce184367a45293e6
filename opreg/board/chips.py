"""Chips as data. The figures are those of the device table in AscendNPU-IR 1.2.0, the vendor's compiler."""

import difflib
import re
from dataclasses import dataclass
from typing import Literal

KIB = 1024


@dataclass(frozen=True)
class Family:
    """Chips that share an instruction set and a unified buffer (UB), and so one row of a tile table."""

    name: str
    arch: Literal["a2a3", "a5"]
    ub_bytes: int


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    vector_cores: int

    @property
    def ub_bytes(self) -> int:
        return self.family.ub_bytes


class UnknownChip(ValueError):
    """A name that is not in the table of chips."""


_A2 = Family("910B", "a2a3", 192 * KIB)
_A3 = Family("910_93", "a2a3", 192 * KIB)
_A5 = Family("950", "a5", 248 * KIB)
FAMILIES = (_A2, _A3, _A5)

CHIPS = {
    entry.name: entry
    for entry in (
        Chip("Ascend910B1", _A2, 48),
        Chip("Ascend910B2", _A2, 48),
        Chip("Ascend910B2C", _A2, 48),
        Chip("Ascend910B3", _A2, 40),
        Chip("Ascend910B4", _A2, 40),
        Chip("Ascend910B4-1", _A2, 40),
        Chip("Ascend910_9362", _A3, 40),
        Chip("Ascend910_9372", _A3, 40),
        Chip("Ascend910_9381", _A3, 48),
        Chip("Ascend910_9382", _A3, 48),
        Chip("Ascend910_9391", _A3, 48),
        Chip("Ascend910_9392", _A3, 48),
        Chip("Ascend950PR_9579", _A5, 56),
        Chip("Ascend950PR_9589", _A5, 64),
        Chip("Ascend950PR_9599", _A5, 72),
        Chip("Ascend950DT_9571", _A5, 56),
        Chip("Ascend950DT_9581", _A5, 64),
        Chip("Ascend950DT_9591", _A5, 72),
        # What CANN 8.5 calls the 950.
        Chip("Ascend910_9579", _A5, 56),
        Chip("Ascend910_9581", _A5, 64),
        Chip("Ascend910_9589", _A5, 64),
        Chip("Ascend910_9599", _A5, 72),
    )
}
DEFAULT_SOC = "Ascend910B4"

_STANDS_FOR_FAMILY = {"910B": DEFAULT_SOC, "910_93": "Ascend910_9382", "950": "Ascend950PR_9589"}


def _key(name: str) -> str:
    return name.strip().upper().removeprefix("ASCEND")


_BY_KEY = {_key(name): entry for name, entry in CHIPS.items()} | {
    family: CHIPS[name] for family, name in _STANDS_FOR_FAMILY.items()
}


def chip(soc: str = DEFAULT_SOC) -> Chip:
    """Look up `Ascend910B4`, `910b4`, or a family such as `950`, for which one of its chips stands."""
    if found := _BY_KEY.get(_key(soc)):
        return found
    close = difflib.get_close_matches(_key(soc), _BY_KEY, n=1)
    guess = f"Did you mean {_BY_KEY[close[0]].name}? " if close else ""
    raise UnknownChip(
        f"unknown chip {soc!r}. {guess}Give a family ({', '.join(_STANDS_FOR_FAMILY)}) "
        f"or one of: {', '.join(name.removeprefix('Ascend') for name in CHIPS)}"
    )


# A bare "Ascend910B" is a grade of the first 910, which has none of the 910B's instructions.
_NAMES_IN_FAMILY = {_A2: r"Ascend910B\d", _A3: r"Ascend910_93", _A5: r"Ascend950|Ascend910_95"}


def family_of(name: str) -> Family:
    """By the name that a board gives. Each family has many more chips than the table."""
    for family, pattern in _NAMES_IN_FAMILY.items():
        if re.match(pattern, name):
            return family
    raise UnknownChip(f"the board is an {name}, but opreg plans for the 910B, 910_93 and 950 families only")
