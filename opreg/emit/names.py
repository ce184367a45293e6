"""Identifiers that keep the spec's own names wherever the target language allows."""

import builtins
import itertools
import keyword
from collections.abc import Hashable, Iterable

PYTHON_RESERVED = frozenset([*keyword.kwlist, *dir(builtins)])
_LIKE_DIGITS = ("l", "I", "O")  # Python's linters refuse these by default
CPP_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq assert errno half linux main std stderr
    stdin stdout unix
    """.split()  # noqa: SIM905
)


class Names:
    """One scope. No two things get the same identifier, and none gets a reserved one."""

    def __init__(self, reserved: Iterable[str], macros: bool = False) -> None:
        """With `macros`, as in C++, names avoid the forms that macros and `_t` types have."""
        self._taken = set(reserved)
        self._given: dict[Hashable, str] = {}
        self._macros = macros
        self._numbers = itertools.count()  # of names without a wish

    def __getitem__(self, thing: Hashable) -> str:
        return self._given[thing]

    def of(self, thing: Hashable, wanted: str | None) -> str:
        """The identifier of a node, port or anything else; the same one each time."""
        if thing not in self._given:
            self._given[thing] = self.fresh(wanted)
        return self._given[thing]

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def fresh(self, wanted: str | None) -> str:
        """`wanted` if it is free, else with a number. Without a wish: t0, t1 and so on."""
        if wanted is None:
            candidates: Iterable[str] = (f"t{k}" for k in self._numbers)
        else:
            stem = wanted.strip("_") or "t"
            if self._macros:
                stem = "_".join(filter(None, stem.lower().split("_")))
                stem = f"{stem}0" if stem.endswith("_t") else stem
            elif stem in _LIKE_DIGITS:
                stem += "_"
            stem = f"t{stem}" if stem[0].isdigit() else stem
            candidates = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        name = next(candidate for candidate in candidates if candidate not in self._taken)
        self._taken.add(name)
        return name
