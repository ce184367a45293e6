"""The command's own part of `opreg export`. Each backend tests what it writes."""

import subprocess
import sys
from pathlib import Path

import pytest

from opreg.backend import get_backend

EXPORT = "export mul --backend pypto --out mine"


@pytest.fixture(autouse=True)
def listing(monkeypatch):
    def export(self, op, variants, target):
        chosen = [self.settings.namespace, getattr(target, "name", target), *(v.label for v in variants)]
        return {f"{op.name}.py": f"chosen={' '.join(chosen)!r}", f"test_{op.name}.py": "pass"}

    monkeypatch.setattr(type(get_backend("pypto")), "export", export)


def test_options_and_settings_reach_the_backend_and_the_files_are_finished(opreg_cli):
    Path("pyproject.toml").write_text('[tool.opreg]\nnamespace = "acme"\nlicense-header = "MIT"\n')
    opreg_cli(f"{EXPORT} --dtype fp32 --dtype half,bf16 --soc 910b3")
    assert (
        Path("mine/mul.py").read_text() == '# MIT\n\nchosen = "acme Ascend910B3 float16 bfloat16 float32"\n'
    )
    opreg_cli(f"{EXPORT} --dtype fp32 --soc CUDA --force")
    assert "acme cuda float32" in Path("mine/mul.py").read_text()


def test_a_file_that_differs_stops_the_whole_export(opreg_cli):
    opreg_cli(EXPORT)
    assert "up to date" in opreg_cli(EXPORT)
    Path("mine/mul.py").unlink()
    Path("mine/test_mul.py").write_text("mine")
    assert "mine/test_mul.py exists already" in opreg_cli(EXPORT, 1)
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == {"test_mul.py": "mine"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dtype int64", "refuses int64"),
        ("--dtype flot16", "did you mean `float16`"),
        ("--soc gpu", "or cuda"),
    ],
)
def test_what_cannot_be_had_is_an_error(opreg_cli, options, cause):
    assert cause in opreg_cli(f"{EXPORT} {options}", 2)
    assert not Path("mine").exists()


@pytest.mark.parametrize(
    ("inputs", "output", "formula", "cause"),
    [
        ('{x: "float32[H]"}', '"float32[H]"', "x * (index(H) * n % 5)", "on H, n overflows in some calls"),
        ("{x: float32, w: float32}", "float32", "x / sum(w)", "reduce its copies"),
    ],
)
def test_an_op_that_needs_the_dispatcher_s_checks_is_refused(opreg_cli, inputs, output, formula, cause):
    attrs = "attrs: {n: int}" if "index" in formula else ""
    Path("odd.yaml").write_text(
        f"name: odd\ninputs: {inputs}\n{attrs}\noutputs: {{y: {output}}}\nsemantics: y = {formula}"
    )
    assert cause in opreg_cli("export odd.yaml --backend pypto --out mine", 2)


@pytest.mark.parametrize("is_package", [False, True])
def test_an_exported_test_finds_its_kernel(opreg_cli, is_package):
    Path("mine").mkdir()
    if is_package:
        Path("mine/__init__.py").touch()
    opreg_cli("export relu --backend numpy --dtype float32 --out mine")
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", "mine"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_an_export_into_the_project_s_root_has_its_imports_in_ruff_s_order(opreg_cli):
    Path("pyproject.toml").write_text('[tool.ruff]\nlint.select = ["I"]\n')
    export = "export relu --backend numpy --dtype float32 --out ."
    opreg_cli(export)
    run = subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--no-cache"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    assert opreg_cli(export).count("is up to date") == 2


def test_long_comments_docstrings_and_messages_are_wrapped_at_the_project_s_limit(opreg_cli, monkeypatch):
    source = 'def f():\n    """Scale each of the rows."""\n    # y = first * second + third\n'
    source += '    raise E(f"{f} has the wrong shape")\n'
    monkeypatch.setattr(type(get_backend("pypto")), "export", lambda *_: {"mul.py": source})
    Path("pyproject.toml").write_text("[tool.ruff]\nline-length = 26\n")
    opreg_cli(EXPORT)
    assert Path("mine/mul.py").read_text().splitlines()[1:] == [
        '    """Scale each of the',
        '    rows."""',
        "    # y = first * second +",
        "    # third",
        "    raise E(",
        '        f"{f} has the "',
        '        f"wrong shape"',
        "    )",
    ]


def test_a_dtype_that_the_op_lacks_gets_a_list_of_its_own(opreg_cli):
    assert "it has float16, " in opreg_cli("export gelu --backend numpy --out mine --dtype int8", 2)
