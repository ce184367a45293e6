"""Find spec files by name or path."""

from collections.abc import Iterator
from pathlib import Path

from opreg.errors import Problem, SpecError, suggest

SUFFIXES = (".yaml", ".yml")
PROJECT_SPECS = Path("specs")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the catalogue inside the package; a checkout has it beside.
CATALOGUE = _PACKAGE.parent / "specs" if (_PACKAGE.parent / "generators").is_dir() else _PACKAGE / "catalogue"


def spec_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and not is_hidden:
            yield path


class Catalogue:
    """The project's specs, then the built-in ones. An op's name is that of its file."""

    def __init__(self, folder: Path = PROJECT_SPECS) -> None:
        self.own = list(spec_files(folder))
        self.built_in = list(spec_files(CATALOGUE))
        self._by_name: dict[str, list[Path]] = {path.stem: [path] for path in self.built_in}
        self._by_name |= {path.stem: [] for path in self.own}
        for path in self.own:
            self._by_name[path.stem].append(path)

    def names(self) -> list[str]:
        return sorted(self._by_name)

    def find(self, op: str | Path) -> Path:
        if isinstance(op, Path) or Path(op).suffix.lower() in SUFFIXES or Path(op).name != op:
            return Path(op)
        match self._by_name.get(op, []):
            case [path]:
                return path
            case []:
                raise SpecError([Problem(op, f"there is no such op{suggest(op, self._by_name)}")])
            case paths:
                raise SpecError([Problem(op, f"several files have this name: {', '.join(map(str, paths))}")])
