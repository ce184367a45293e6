import pytest
from typer.testing import CliRunner

from opreg.board.environment import PINNED, Machine, cann_version, examine
from opreg.cli import app

LAPTOP = {"torch": "2.13.0+cpu", "numpy": "2.4.6", "pybind11": "3.0.0", **PINNED}
BOARD = LAPTOP | {"torch": "2.7.1+cpu", "torch_npu": "2.7.1.post2", "numpy": "1.26.4"}


def faults(packages, **more):
    return {found.subject: found for found in examine(Machine((3, 11), packages, **more)) if found.is_fault}


def test_sound_machines_have_no_fault():
    assert not faults({})
    assert not faults(LAPTOP)
    assert not faults(BOARD, boards=8, cann="8.5.0")


@pytest.mark.parametrize(
    ("packages", "more", "subject", "advice"),
    [
        (BOARD, {}, "torch_npu", "breaks `import torch`"),
        (BOARD, {"boards": 1, "cann": "8.3.RC1"}, "CANN", "pair with CANN 8.5.0"),
        (BOARD | {"torch": "2.8.0"}, {"boards": 1, "cann": "8.5.0"}, "torch_npu", "needs torch 2.7.1"),
        (BOARD | {"numpy": "2.1.0"}, {"boards": 1, "cann": "8.5.0"}, "numpy", "NumPy 1"),
    ],
)
def test_a_mismatch_is_named(packages, more, subject, advice):
    (found,) = faults(packages, **more).values()
    assert found.subject == subject
    assert advice in found.advice


def test_torch_npu_is_installed_only_beside_a_board_and_cann():
    assert "torch_npu==2.7.1" in faults(LAPTOP, boards=1, cann="8.5.0")["torch_npu"].pip[0]
    assert not faults(LAPTOP, boards=1)["torch_npu"].pip


def test_two_tritons_both_go_and_one_comes_back():
    remove, install = faults(LAPTOP | {"triton": "3.8.0"})["triton"].pip
    assert {"uninstall", "triton", "triton-ascend"} <= set(remove)
    assert install == ("install", "triton-ascend==3.2.0")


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
