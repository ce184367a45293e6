"""The docs' examples work. Each page runs in order, in an empty folder.

A `yaml` block that starts with `name:` is saved as a spec, a `python` block is executed, and each line of
an `sh` block is an opreg command. What needs tox, a device or the reader's own files stands in `console` and
`py` blocks.
"""

import importlib
import re
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

import opreg
from opreg.cli import app
from opreg.testing import check_oracle, derive_cases

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(kind, text) for kind, text in blocks if kind in ("sh", "python") or text.startswith("name:")]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "generated")
    scope = {}
    for kind, text in examples(page):
        if kind == "python":
            importlib.invalidate_caches()
            exec(text, scope)
        elif kind == "yaml":
            path = Path("specs", f"{text.split()[1]}.yaml")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
            op = opreg.load(path)
            for case in derive_cases(op) if op.spec.semantics and op.spec.oracle else ():
                check_oracle(case)
        else:
            for line in text.splitlines():
                result = CliRunner().invoke(app, line.partition(" #")[0].removeprefix("opreg "))
                assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_kernel_is_the_one_that_its_spec_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, spec), *_ = examples(ROOT / "README.md")
    Path("shown.yaml").write_text(spec, encoding="utf-8")
    assert CliRunner().invoke(app, "export shown.yaml --backend triton --out mine").exit_code == 0
    (kernel,) = re.findall(r"^```py\n(.*?)^```$", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    assert textwrap.indent(kernel, "    ") in Path("mine/rms_norm.py").read_text(encoding="utf-8")
