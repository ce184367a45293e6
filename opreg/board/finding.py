"""One line of `opreg doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    advice: str = ""
    is_fault: bool = False  # it breaks something that is installed; other advice only adds a backend
    pip: tuple[tuple[str, ...], ...] = ()  # the pip commands that mend it
