import re
from pathlib import Path
from typing import Annotated

import typer

from opreg.cli import common
from opreg.cli.init import SCHEMA_FILE, STARTERS
from opreg.op import load_file, loads
from opreg.spec.canonical import canonical_yaml
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue
from opreg.spec.document import Document
from opreg.spec.model import NAME_PATTERN


def new(
    name: str,
    like: Annotated[
        str | None, typer.Option("--like", metavar="OP", help="Start from this op's spec.")
    ] = None,
    specs: Annotated[
        Path, typer.Option("--specs", file_okay=False, help="Where the spec goes.")
    ] = PROJECT_SPECS,
) -> None:
    """Start a spec."""
    if not re.fullmatch(NAME_PATTERN, name):
        common.fail(f"`{name}` is not a name: use ASCII letters and digits, with single _ between them")
    catalogue = Catalogue(specs)
    if existing := catalogue.own_specs_of(name) or [path for path in catalogue.own if path.stem == name]:
        common.fail(f"{existing[0]} exists already")
    model = catalogue.find(like) if like else STARTERS / "spec.yaml"
    name_line, path = re.compile(r"^name:.*$", re.MULTILINE), specs / f"{name}.yaml"
    # The text as written keeps its comments, unless it is laid out so oddly that the name cannot be found.
    spec, text = load_file(model).spec, Document.read(model).text
    text = name_line.sub(f'name: "{name}"', text if name_line.search(text) else canonical_yaml(spec), count=1)
    if name.lower() not in ("true", "false", "null"):
        text = text.replace(f'name: "{name}"', f"name: {name}", 1)
    if (specs / SCHEMA_FILE).exists() and "yaml-language-server" not in text:
        text = f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}"
    loads(text, str(path))
    specs.mkdir(parents=True, exist_ok=True)
    common.create_file(path, text)
    print(f"wrote {path}\nNext: edit it, then run `opreg gen {name}`")
