import importlib.util

import pytest

from opreg.board import DeviceError, devices, find_board
from opreg.board.devices import board_index
from opreg.testing import pytest_run

without_board = pytest.mark.skipif(importlib.util.find_spec("torch_npu") is not None, reason="has torch_npu")


def test_workers_take_the_boards_in_turn():
    assert [board_index(3, {"PYTEST_XDIST_WORKER": f"gw{n}"}) for n in range(5)] == [0, 1, 2, 0, 1]
    assert board_index(3, {}) == 0


def test_a_chosen_board_serves_every_worker():
    assert board_index(8, {"TILE_FWK_DEVICE_ID": "5", "PYTEST_XDIST_WORKER": "gw1"}) == 5


@pytest.mark.parametrize("chosen", ["2", "-1", "npu:0"])
def test_a_board_that_is_not_there_is_an_error(chosen):
    with pytest.raises(DeviceError, match="boards here are 0 to 1"):
        board_index(2, {"TILE_FWK_DEVICE_ID": chosen})


@without_board
def test_a_missing_board_fails_only_where_it_is_required(monkeypatch):
    monkeypatch.delenv("OPREG_REQUIRE_NPU", raising=False)
    assert find_board() is None
    monkeypatch.setenv("OPREG_REQUIRE_NPU", "1")
    with pytest.raises(DeviceError, match="torch_npu is not installed"):
        find_board()


@pytest.mark.parametrize(
    ("boards", "environ", "workers"),
    [
        (8, {}, "8"),
        (8, {"ASCEND_RT_VISIBLE_DEVICES": "4,5"}, "2"),
        (8, {"TILE_FWK_DEVICE_ID": "3"}, "1"),
        (0, {"TILE_FWK_DEVICE_ID": "3"}, "auto"),
    ],
)
def test_pytest_starts_one_process_for_each_board(monkeypatch, boards, environ, workers):
    monkeypatch.setattr(devices, "attached_boards", lambda: boards)
    for name in ("ASCEND_RT_VISIBLE_DEVICES", "TILE_FWK_DEVICE_ID"):
        monkeypatch.setenv(name, environ.get(name, ""))
    assert pytest_run._workers(on_host=False) == ["-n", workers]
    assert pytest_run._workers(on_host=True) == ["-n", "auto"]
