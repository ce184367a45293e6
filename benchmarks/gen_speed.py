"""Time `opreg gen` into an empty folder: one op, the catalogue, and ten renamed copies of the catalogue."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opreg.spec.catalogue import CATALOGUE, spec_files

COPIES = 10


def seconds(folder: Path, *arguments: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [sys.executable, "-m", "opreg", "gen", *arguments, "--out", out]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    specs = list(spec_files(CATALOGUE))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"prelu: {min(seconds(folder, 'prelu') for _ in range(3)):.2f} s")
        print(f"{len(specs)} specs: {(catalogue := seconds(folder, '--all')):.1f} s")
        (folder / "specs").mkdir()
        for spec, name in ((spec, f"{spec.stem}_{copy}") for spec in specs for copy in range(COPIES)):
            text = re.sub(r"(?m)^name: .*", f"name: {name}", spec.read_text(encoding="utf-8"))
            (folder / "specs" / f"{name}.yaml").write_text(text, encoding="utf-8")
        many = seconds(folder, "--all")
        print(f"{COPIES * len(specs)} specs: {many:.1f} s, {many / catalogue:.1f} times as long")


if __name__ == "__main__":
    main()
