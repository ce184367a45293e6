import json
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated

import typer

from opreg.cli import common
from opreg.cli.schema import schema_text
from opreg.spec.catalogue import PROJECT_SPECS

STARTERS = Path(__file__).with_name("starters")
SCHEMA_FILE = "opreg.schema.json"


def init(folder: Annotated[Path, typer.Argument(file_okay=False)] = Path()) -> None:
    """Set up specs/, generated/ and tox.ini. Files that exist stay as they are."""
    for name in (PROJECT_SPECS, common.GENERATED):
        (folder / name).mkdir(parents=True, exist_ok=True)
    tox = (STARTERS / "tox.ini").read_text(encoding="utf-8").replace("@OPREG@", _requirement())
    for path, text in ((folder / "tox.ini", tox), (folder / PROJECT_SPECS / SCHEMA_FILE, schema_text())):
        if path.exists():
            print(f"kept {path}; run `opreg init` in an empty folder to see what it would hold")
        else:
            common.create_file(path, text)
            print(f"wrote {path}")
    print("Next: opreg new my_op && opreg gen my_op && tox -e cpu-ref")


def _requirement() -> str:
    """tox must install opreg from where this copy came from, not whatever an index has under its name."""
    installed = distribution("opreg")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"opreg[test]=={installed.version}"
    if repository := origin.get("vcs_info"):
        return f"opreg[test] @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return f"opreg[test] @ {origin['url']}"
