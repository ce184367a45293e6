"""The [tool.opreg] table: placement, licence, style, and its errors."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from opreg.backend import backend_names
from opreg.settings import load_settings

GEN = "gen --all --backend numpy"
OWN_FILES = {
    "acme/kernels/__init__.py": "raise ImportError('this needs the whole framework')\n",
    "acme/kernels/own.py": "x=1\n",
    "acme/kernels/tests/conftest.py": "mine\n",
}


def files(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path): path.read_text() for path in paths if path.name != "pyproject.toml"}


def place(folder):
    Path("pyproject.toml").write_text(f'[tool.opreg.out]\nnumpy = "{folder}"\n' if folder else "")


@pytest.fixture
def project(opreg_cli):
    for path, text in OWN_FILES.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    opreg_cli("new first --like relu")
    opreg_cli("new second --like neg")


def test_placed_modules_join_the_package_and_are_what_gets_tested(opreg_cli, project, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "0")
    place("acme/kernels")
    opreg_cli(GEN)
    opreg_cli(f"{GEN} --check")
    assert OWN_FILES.items() <= files().items()
    assert not Path("generated/numpy_ops/first.py").exists()
    assert not any("test_" in path or path.endswith(".yaml") for path in files("acme"))
    assert "passed" in opreg_cli("test first --backend numpy")
    Path("acme/kernels/__init__.py").write_text("")
    use = "import numpy; from acme.kernels.first import first; print(first(numpy.float32([-1, 2])))"
    assert subprocess.check_output([sys.executable, "-E", "-c", use], text=True) == "[0. 2.]\n"


def test_moving_the_setting_takes_every_op_along_and_leaves_nothing(opreg_cli, project):
    opreg_cli(GEN)
    usual = files()
    for folder in ("acme/kernels", "acme/other", "acme", None):
        place(folder)
        opreg_cli("gen first --backend numpy")
        opreg_cli(f"{GEN} --check")
        assert [p for p in files() if p.endswith("/second.py")] == [
            f"{folder or 'generated/numpy_ops'}/second.py"
        ]
    assert files() == usual


def test_moving_the_setting_does_not_abandon_a_hand_edit(opreg_cli, project):
    place("acme/kernels")
    opreg_cli(GEN)
    with Path("acme/kernels/first.py").open("a") as file:
        file.write("# mine\n")
    before = files()
    place("acme/other")
    assert "its place is now acme/other/first.py" in opreg_cli(GEN, 1)
    assert files() == before


def test_a_copy_in_the_old_place_survives_even_force(opreg_cli, project):
    place("acme/kernels")
    opreg_cli(GEN)
    Path("acme/kernels/copy.py").write_text(Path("acme/kernels/second.py").read_text())
    place("acme/other")
    opreg_cli("gen first --backend numpy --force")
    assert Path("acme/kernels/copy.py").exists()


def test_two_backends_can_swap_places(opreg_cli, project):
    gen = "gen first --backend numpy --backend pypto"
    for numpy, pypto in ("ab", "ba"):
        Path("pyproject.toml").write_text(f'[tool.opreg.out]\nnumpy = "{numpy}"\npypto = "{pypto}"\n')
        opreg_cli(gen)
        opreg_cli(f"{gen} --check")
    assert "pypto" in Path("a/first.py").read_text()


def test_a_module_of_the_user_s_with_an_op_s_name_stays(opreg_cli, project):
    place("acme/kernels")
    opreg_cli("new own")
    assert "acme/kernels/own.py was not written by opreg" in opreg_cli(GEN, 1)
    assert OWN_FILES.items() <= files().items()


def test_another_output_folder_ignores_the_places(opreg_cli, project):
    place("acme/kernels")
    opreg_cli(f"{GEN} --out scratch")
    assert files("acme") == OWN_FILES
    assert Path("scratch/numpy_ops/first.py").exists()


@pytest.mark.parametrize(
    ("ruff", "clang"),
    [
        ('line-length = 70\n[format]\nquote-style = "single"\nindent-style = "tab"', "BasedOnStyle: LLVM"),
        ('[format]\nline-ending = "cr-lf"', "{BasedOnStyle: Mozilla, ColumnLimit: 50, LineEnding: CRLF}"),
    ],
)
def test_the_project_s_formatters_change_nothing(opreg_cli, ruff, clang):
    Path("ruff.toml").write_text(ruff)
    Path(".clang-format").write_text(clang)
    header = "Copyright 2026 Acme Corporation and all of its contributors, wherever they may be.\\n\\nMIT"
    Path("pyproject.toml").write_text(f'[tool.opreg]\nlicense-header = "{header}"\nout.cpp = "csrc"\n')
    gen = "gen add_rms_norm_quant --backend numpy --backend cpp"
    opreg_cli(gen)
    scripts = Path(sysconfig.get_path("scripts"))
    subprocess.run([scripts / "ruff", "format", "--check", "--no-cache", "generated"], check=True)
    sources = [path for path in files("csrc") if path.endswith((".h", ".cpp"))]
    subprocess.run([scripts / "clang-format", "--dry-run", "-Werror", *sources], check=True)
    assert all("Copyright 2026 Acme" in text for text in (files("csrc") | files("generated")).values())
    opreg_cli(f"{gen} --check")
    Path("pyproject.toml").unlink()
    opreg_cli(gen)  # the checksums held, or this would need --force
    assert not Path("csrc").exists()


def test_triton_comes_from_the_project_s_module_and_ops_from_its_namespace(opreg_cli):
    Path("acme").mkdir()
    Path("acme/compat.py").write_text("import triton\nimport triton.language as tl\n")
    table = 'namespace = "acme"\ntriton-import = "acme.compat"\nout.triton = "acme/kernels"'
    Path("pyproject.toml").write_text(f"[tool.opreg]\n{table}\n")
    opreg_cli("gen neg --backend triton")
    assert not any(re.search("^import triton", text, re.MULTILINE) for text in files("acme/kernels").values())
    use = (
        "import torch, opreg_triton.loading as loading; loading.choose_device(); import acme.kernels.neg;"
        "print(torch.ops.acme.neg(torch.ones(1, device=str(loading.choose_device()))).item())"
    )
    assert subprocess.check_output([sys.executable, "-c", use], text=True) == "-1.0\n"


def test_a_project_may_ask_for_another_ruff_and_exclude_its_output(opreg_cli):
    Path("base.toml").write_text('required-version = "==0.1.0"\nformat.quote-style = "single"\n')
    settings = 'extend = "base.toml"\nforce-exclude = true\nexclude = ["*.py"]'
    Path("pyproject.toml").write_text(f"[tool.ruff]\n{settings}\n")
    opreg_cli("gen neg --backend numpy")
    assert "'neg'" in Path("generated/numpy_ops/tests/test_neg.py").read_text()


def test_a_header_pasted_with_its_comment_marks_loses_them(opreg_cli):
    Path("pyproject.toml").write_bytes(
        b"\xef\xbb\xbf[tool.opreg]\r\nlicense-header = '''\r\n  # A\r\n  #\r\n  # B\r\n'''"
    )
    assert load_settings(backend_names()).license_header == "A\n\nB"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[tool.opreg]\nnamespce = 'a'",
            "pyproject.toml:2: [tool.opreg] has no key `namespce`; did you mean `names",
        ),
        ("[tool.opreg]\nlicence_header = 'a'", "did you mean `license-header`"),
        ("[tool.opreg]\nnamespace = 'my-ops'", "can follow `torch.ops.`"),
        ("[tool.opreg]\nnamespace = 'aten'", "PyTorch's own"),
        ("[tool.opreg]\nnamespace = acme", "pyproject.toml:2: this is not valid TOML"),
        ("[tool.opreg]\nnamespace =\xa0'acme'", "no-break space"),
        ("[tool.opreg]\nnamespace = 3", "text in quotes"),
        ("[tool.opreg]\nout = 'acme'", "must be a table"),
        ("[tool.opreg]\ntriton = 'acme'", "belongs under [tool.opreg.out]"),
        ("[tool.opreg]\ntriton-import = 'from a import tl'", "module's full name"),
        ("[tool.opreg.out]\nnamespace = 'acme'", "belongs under [tool.opreg]"),
        ("[tool.opreg.out]\npto_isa = 'a'", "did you mean `pto-isa`"),
        ("[tool.opreg.out]\ntriton = '../a'", "inside the project"),
        ("[tool.opreg.out]\ntriton = ''", "inside the project"),
        ("[tool.opreg.out]\ntriton = 'acme\\kernels'", "write / between"),
        ("[tool.opreg.out]\ntriton = 'acme.kernels'", "write acme/kernels"),
        ("[tool.opreg.out]\ntriton = 'pyproject.toml/a'", "is a file"),
        ("[tool.opreg.out]\ntriton = 'a'\npypto = './a/'", "also that of `triton`"),
        ("[tools.opreg]\nnamespace = 'a'", "did you mean [tool.opreg]"),
        ("[tool.opgre.out]\ntriton = 'a'", "did you mean [tool.opreg]"),
    ],
)
def test_a_fault_in_the_table_is_named_and_nothing_is_written(opreg_cli, text, cause):
    Path("pyproject.toml").write_text(text)
    assert cause in opreg_cli("gen neg", 2)
    assert not files()
