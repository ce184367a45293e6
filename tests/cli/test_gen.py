"""`opreg gen` loses nothing of the user's."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GEN = "gen --all --backend numpy"


def snapshot(folder="generated"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit(path, old, new):
    path = Path(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def golden(opreg_cli):
    """A project with the ops `first` and `second`, generated; the golden of the first."""
    for command in ("init", "new first", "new second --like relu", GEN):
        opreg_cli(command)
    return Path("generated/numpy_ops/first.py")


def test_only_what_changed_is_written(opreg_cli, golden):
    times = {path: path.stat().st_mtime_ns for path in snapshot()}
    edit("specs/second.yaml", "summary: ", "summary: New. ")
    opreg_cli(GEN)
    changed = {path.stem for path in times if path.stat().st_mtime_ns != times[path]}
    assert "second" in changed
    assert all("second" in stem for stem in changed)


def test_check_fails_on_stale_output_and_writes_nothing(opreg_cli, golden):
    opreg_cli(f"{GEN} --check")
    before = snapshot()
    edit("specs/first.yaml", "+ bias", "- bias")
    assert f"{golden} is stale" in opreg_cli(f"{GEN} --check", 1)
    assert snapshot() == before
    golden.unlink()
    assert f"{golden} is missing" in opreg_cli(f"{GEN} --check", 1)


def test_a_hand_edit_is_kept_unless_forced(opreg_cli, golden):
    golden.write_text(golden.read_text() + "# mine\n")
    before = snapshot()
    edit("specs/first.yaml", "+ bias", "- bias")
    assert "edited by hand" in opreg_cli(GEN, 1)
    assert snapshot() == before
    opreg_cli(f"{GEN} --force")
    assert "# mine" not in golden.read_text()


def test_a_file_of_the_user_s_is_not_overwritten(opreg_cli, golden):
    golden.write_text("mine\n")
    assert "not written by opreg" in opreg_cli(GEN, 1)
    assert golden.read_text() == "mine\n"


def test_git_s_line_endings_are_not_an_edit(opreg_cli, golden):
    golden.write_bytes(golden.read_bytes().replace(b"\n", b"\r\n"))
    opreg_cli(f"{GEN} --check")


def test_leftovers_of_a_deleted_spec_go_but_nothing_else(opreg_cli, golden):
    opreg_cli("gen prelu --backend numpy")
    copy, notes, edited = (
        golden.with_name("copy.py"),
        golden.with_name("notes.txt"),
        golden.parent / "tests" / "test_first.py",
    )
    copy.write_text(golden.read_text())
    notes.write_text("mine")
    edited.write_text(edited.read_text() + "# mine\n")
    Path("specs/first.yaml").unlink()
    assert "left over" in opreg_cli(f"{GEN} --check", 1)
    opreg_cli(GEN)
    assert not golden.exists()
    assert all(path.exists() for path in (copy, notes, edited, golden.with_name("prelu.py")))


def test_a_broken_spec_keeps_its_files_and_blocks_no_other(opreg_cli, golden):
    edit("specs/first.yaml", "+ bias", "+ bais")
    opreg_cli("new third")
    opreg_cli("gen third --backend numpy")
    assert "specs/first.yaml:" in opreg_cli(GEN, 2)
    assert golden.exists()
    assert golden.with_name("third.py").exists()


def test_a_broken_spec_alone_writes_nothing(opreg_cli):
    Path("bad.yaml").write_text("name: bad\n")
    opreg_cli("gen bad.yaml", 2)
    assert not Path("generated").exists()


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_the_old_output_whole(opreg_cli, golden, monkeypatch, failure):
    before, write_text = snapshot(), Path.write_text
    edit("specs/first.yaml", "+ bias", "- bias")

    def failing(path, text, **options):
        if path.parent == golden.parent:
            write_text(path, text[:20], **options)
            raise failure
        return write_text(path, text, **options)

    monkeypatch.setattr(Path, "write_text", failing)
    opreg_cli(GEN, 2 if isinstance(failure, OSError) else 130)
    assert snapshot() == before


def test_two_runs_at_once_agree(opreg_cli, golden):
    command = [sys.executable, "-m", "opreg", *GEN.split(), "--out", "other"]
    assert [run.wait() for run in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert sorted(snapshot("other").values()) == sorted(snapshot().values())


def test_a_refusal_is_printed_and_fails_only_when_strict(opreg_cli):
    opreg_cli("gen mul --backend pypto --strict", 1)
    assert not Path("generated").exists()
    assert "pypto refuses int64" in opreg_cli("gen mul --backend pypto")


def test_nothing_in_a_spec_is_executed(opreg_cli):
    opreg_cli("new first")
    edit("specs/first.yaml", "oracle: |\n", "oracle: |\n  open('ran', 'w')\n")
    for command in ("check", "gen first", "explain first", "list --backend numpy"):
        opreg_cli(command)
    assert not Path("ran").exists()


def test_two_ops_may_not_share_a_file_where_case_is_ignored(opreg_cli):
    Path("a.yaml").write_text("name: ReLU\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = x\n")
    assert "rename the op" in opreg_cli("gen relu a.yaml --backend numpy", 2)


@pytest.mark.parametrize("how", ["gen elsewhere/third.yaml", "gen --all --specs elsewhere"])
def test_all_keeps_and_refreshes_an_op_whose_spec_lies_elsewhere(opreg_cli, golden, how):
    opreg_cli("new third --specs elsewhere")
    opreg_cli(f"{how} --backend numpy")
    third = golden.with_name("third.py")
    before = third.read_text()
    edit("elsewhere/third.yaml", "+ bias", "- bias")
    opreg_cli(GEN)
    assert golden.exists()
    assert third.read_text() != before
    Path("elsewhere/third.yaml").unlink()
    opreg_cli(GEN)
    assert not third.exists()


def test_linked_folders_are_read_once_and_a_dead_link_deletes_nothing(opreg_cli, golden):
    opreg_cli("new third --specs common")
    Path("specs/linked").symlink_to("../common")
    Path("specs/again").symlink_to("../common")
    Path("common/loop").symlink_to("../specs")
    assert "3 valid" in opreg_cli("check")
    opreg_cli("gen third --backend numpy")
    opreg_cli(f"{GEN} --check")
    Path("common").rename("unmounted")
    assert "specs/linked" in opreg_cli(GEN, 2)
    assert golden.with_name("third.py").exists()


def test_an_op_named_before_there_was_a_project_stays(opreg_cli):
    for command in ("gen prelu --backend numpy", "init", "new first", GEN):
        opreg_cli(command)
    assert Path("generated/numpy_ops/prelu.py").exists()


def test_a_spec_is_found_by_its_name_whatever_its_file_is_called(opreg_cli, golden):
    Path("specs/first.yaml").rename("specs/draft.yaml")
    edit("specs/draft.yaml", "name: first", "name: relu")
    opreg_cli("gen relu --backend numpy")
    assert "bias" in golden.with_name("relu.py").read_text()
    edit("specs/draft.yaml", "\n  ", "\n\t")
    assert "specs/draft.yaml:" in opreg_cli("gen relu --backend numpy", 2)


@pytest.mark.parametrize("table", ["", '[tool.opreg.out]\ntriton = "acme/kernels"\ncpp = "csrc"\n'])
def test_the_output_of_the_first_release_is_upgraded_without_force_or_leftovers(opreg_cli, tmp_path, table):
    def generated_in(folder):
        os.chdir(tmp_path / folder)
        Path("pyproject.toml").write_text(table)
        opreg_cli("gen prelu")
        return {path: text for path, text in snapshot(".").items() if path.suffix != ".borrowed"}

    shutil.unpack_archive(Path(__file__).with_name("prelu-from-0.1.0.tar.xz"), "old")
    Path("new").mkdir()
    assert generated_in("old") == generated_in("new")


def test_several_processes_write_what_one_does(opreg_cli, golden, monkeypatch):
    monkeypatch.setattr("opreg.cli.cores._OPS_PER_PROCESS", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert "is up to date" in opreg_cli(f"{GEN} --check")


def test_output_that_was_left_in_the_specs_folder_is_not_taken_for_specs(opreg_cli, golden):
    shutil.copytree("generated", "specs/generated")
    assert "0 written" in opreg_cli("gen first --backend numpy")
