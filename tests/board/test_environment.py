import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from opreg.board import environment, versions
from opreg.board.environment import Machine, cann_version, chip_fault, chip_named, examine, this_machine
from opreg.cli import app

LAPTOP = {"torch": "2.13.0+cpu", "numpy": "2.4.6", "pybind11": "3.0.0", **versions.PINNED}
BOARD = LAPTOP | {"torch": "2.7.1+cpu", "torch_npu": "2.7.1.post2", "numpy": "1.26.4"}
BOARD |= dict.fromkeys(versions.UNDECLARED, "1")
CANN_9 = BOARD | {"torch_npu": "2.7.1.post4", "triton-ascend": "3.2.1"}


def faults(packages, **more):
    return {found.subject: found for found in examine(Machine((3, 11), packages, **more)) if found.is_fault}


def test_sound_machines_have_no_fault():
    assert not faults({})
    assert not faults(LAPTOP)
    assert not faults(BOARD, boards=8, cann="8.5.0")
    assert not faults(CANN_9, boards=8, cann="9.0.0")
    assert not faults(LAPTOP, cann="9.0.0")
    vllm = {"torch": "2.10.0+cpu", "torch_npu": "2.10.0.post2", "triton-ascend": "3.2.1", "triton": "3.5.0"}
    assert not faults(BOARD | vllm, boards=8, cann="9.0.1")
    assert not faults(CANN_9, boards=8, cann="10.0.RC1")


@pytest.mark.parametrize(
    ("packages", "cann", "subject", "advice"),
    [
        (BOARD, "8.3.RC1", "CANN", "need CANN 8.5 or later"),
        (BOARD | {"torch": "2.8.0"}, "8.5.0", "torch_npu", "needs torch 2.7.1"),
        (BOARD | {"torch_npu": "2.7.1"}, "8.5.0", "torch_npu", "pairs with 2.7.1.post2"),
        (CANN_9 | {"torch_npu": "2.7.1.post2"}, "9.0.0", "torch_npu", "pairs with 2.7.1.post4"),
        (CANN_9 | {"triton-ascend": "3.2.0"}, "9.0.0", "triton-ascend", "ASCEND=triton-ascend==3.2.1"),
        (BOARD, "9.2.0", "triton-ascend", "ASCEND=triton-ascend==3.2.2"),
        (BOARD | {"numpy": "2.1.0"}, "8.5.0", "numpy", "NumPy 1"),
        ({name: v for name, v in BOARD.items() if name != "pyyaml"}, "8.5.0", "numpy", "need pyyaml"),
    ],
)
def test_a_mismatch_is_named(packages, cann, subject, advice):
    (found,) = faults(packages, boards=1, cann=cann).values()
    assert found.subject == subject
    assert advice in found.advice


def test_torch_npu_is_installed_only_beside_a_board_and_cann():
    assert "torch_npu==2.7.1.post2" in faults(LAPTOP, boards=1, cann="8.5.0")["torch_npu"].pip[0]
    assert not faults(LAPTOP, boards=1)["torch_npu"].pip
    assert "breaks `import torch`" in faults(BOARD)["torch_npu"].advice


def test_a_torch_that_has_a_torch_npu_stays():
    found = faults(LAPTOP | {"torch": "2.9.0+cpu"}, boards=1, cann="9.1.0")["torch_npu"]
    assert "torch_npu==2.9.0.post6" in found.pip[0]


def test_a_cuda_build_of_torch_gives_way(tmp_path, monkeypatch):
    on_board = {"boards": 1, "cann": "9.1.0", "has_cuda_torch": True}
    usual = LAPTOP | {"torch": "2.12.0"}
    for packages in (usual, usual | {"torch_npu": "2.12.0"}):
        (command,) = faults(packages, **on_board)["torch_npu"].pip
        assert command[:4] == ("install", "torch_npu==2.12.0", "torch==2.12.0+cpu", "--extra-index-url")
    # Another release replaces it anyway, and on Arm needs no second index.
    (command,) = faults(LAPTOP | {"torch": "2.13.0"}, **on_board)["torch_npu"].pip
    assert not [word for word in command if word.startswith("torch==")]

    (tmp_path / "torch-2.12.0.dist-info").mkdir()
    (tmp_path / "torch-2.12.0.dist-info/METADATA").write_text("Name: torch\nVersion: 2.12.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert not this_machine().has_cuda_torch
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/lib/libtorch_cuda.so").touch()
    assert this_machine().has_cuda_torch


def test_the_npu_extra_agrees_with_the_table():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    wanted = {f"torch_npu=={versions.STACKS[0].torch_npu[0]}", *versions.BOARD_PACKAGES}
    assert wanted <= {*project["optional-dependencies"]["npu"], *project["dependencies"]}


def test_an_overwritten_triton_goes_and_comes_back(tmp_path, monkeypatch):
    """An installation as pip records it, with one file that is not what was recorded."""
    info = tmp_path / "triton_ascend-3.2.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: triton-ascend\nVersion: 3.2.0\n")
    (info / "RECORD").write_text("triton/compiler/compiler.py,sha256=another,1\n")
    (tmp_path / "triton/compiler").mkdir(parents=True)
    (tmp_path / "triton/compiler/compiler.py").touch()
    assert not this_machine().is_triton_mixed
    monkeypatch.syspath_prepend(tmp_path)
    (found,) = (found for found in examine(this_machine()) if found.subject == "triton")
    remove, install = found.pip
    assert {"uninstall", "triton", "triton-ascend"} <= set(remove)
    assert install == ("install", "triton-ascend==3.2.0")


def test_a_release_that_pypi_lacks_is_never_uninstalled():
    found = faults(CANN_9 | {"triton": "3.7.0"}, boards=1, cann="9.0.0", is_triton_mixed=True)["triton"]
    assert found.pip == (
        ("install", "triton-ascend==3.2.1"),
        ("install", "--force-reinstall", "--no-deps", "triton-ascend==3.2.1"),
    )
    assert "PIP_EXTRA_INDEX_URL" in found.advice


@pytest.mark.parametrize(
    ("needs", "is_mixed"), [("", True), ("triton-kernels", True), ("triton==3.5.0", False)]
)
def test_only_a_triton_that_it_asks_for_may_lie_under_triton_ascend(tmp_path, monkeypatch, needs, is_mixed):
    """pip installs torch's triton first, so triton-ascend's own files are whole, and yet its import fails."""
    for name, more in {"triton": "", "triton_ascend": f"Requires-Dist: {needs}\n" if needs else ""}.items():
        info = tmp_path / f"{name}-3.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 3\n{more}")
    monkeypatch.syspath_prepend(tmp_path)
    assert this_machine().is_triton_mixed == is_mixed


def test_only_a_board_needs_the_headers_of_python():
    assert list(faults(BOARD, boards=1, cann="8.5.0", has_python_headers=False)) == ["Python.h"]
    assert not faults(LAPTOP, has_python_headers=False)


def test_a_board_needs_its_compilers(tmp_path, monkeypatch):
    info = tmp_path / "triton_ascend-3.2.1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: triton-ascend\nVersion: 3.2.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    missing = this_machine().missing_programs
    found = faults(BOARD, boards=1, cann="8.5.0", missing_programs=missing)
    assert list(found) == ["bisheng", "bishengir-compile", "g++"]
    assert not faults(LAPTOP, cann="8.5.0", missing_programs=missing)

    for path in ("bisheng", "clang++", "triton/backends/ascend/bishengir/bin/bishengir-compile"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch(0o755)
    assert not this_machine().missing_programs


def test_a_chip_that_is_not_known_is_explained():
    errors = "RuntimeError: Unsupported soc version: Ascend950PR_9589\n[ERROR] 2026-01-01 ERR00001\n"
    assert "2.7.1.post4" in chip_fault(errors).advice
    assert chip_fault("Traceback\nOSError: no driver\n[ERROR] ERR00100\n").advice == "OSError: no driver"
    assert not chip_named("Ascend910_9361").is_fault
    assert chip_named("Ascend310P3").is_fault
    assert chip_named("Ascend910B").is_fault


def test_the_chip_is_found_among_lines_of_a_log(monkeypatch):
    asking = environment._ASK_FOR_BOARD.replace("find_board().name", '"Ascend910B4"')
    log = r"import os; os.write(1, b'[INFO] NPU shutdown \xff\n')"
    monkeypatch.setattr(environment, "_ASK_FOR_BOARD", f"{log}; {asking}; print('[INFO] NPU shutdown')")
    assert environment.examine_chip() == chip_named("Ascend910B4")


def test_cann_states_its_version(tmp_path):
    assert cann_version(tmp_path) is None
    (tmp_path / "aarch64-linux").mkdir()
    (tmp_path / "aarch64-linux/ascend_toolkit_install.info").write_text("innerversion=V100\nversion=8.5.0\n")
    assert cann_version(tmp_path) == "8.5.0"


def test_doctor_fails_on_headers_that_are_not_there(tmp_path):
    result = CliRunner().invoke(app, ["doctor"], env={"PTO_ISA_PATH": str(tmp_path)})
    assert result.exit_code == 1
    assert "FAULT PTO-ISA headers" in result.output


def test_a_missing_test_tool_is_named():
    advice = {found.subject: found.advice for found in examine(Machine((3, 11), {"pytest": "8.0"}))}
    assert "pip install pytest-xdist" in advice["pytest-xdist"]
    assert "pytest" not in advice
