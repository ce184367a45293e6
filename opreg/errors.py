"""The errors that users see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

LONGEST_QUOTE = 160


@dataclass(frozen=True)
class Problem:
    """One fault in a spec, with the line that holds it where there is one."""

    file: str
    message: str
    line: int | None = None
    text: str = ""

    def __str__(self) -> str:
        if self.line is None:
            return f"{self.file}: {self.message}"
        return f"{self.file}:{self.line}: {self.message}\n    {self.text.strip()[:LONGEST_QUOTE]}"


class SpecError(ValueError):
    """A spec is missing or invalid. `problems` holds every fault that was found."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line or 0)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Unsupported(Exception):
    """A backend cannot compute an op in some dtype. The message names what the target lacks."""


class ToolchainError(RuntimeError):
    """A compiler, header or package that a backend needs is missing or has failed."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt word: the nearest known one, or a short list of them all."""
    choices = sorted(set(known))
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word[:LONGEST_QUOTE].lower(), by_lower, n=1):
        return f"; did you mean `{by_lower[nearest[0]]}`?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
