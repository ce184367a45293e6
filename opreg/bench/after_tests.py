"""PERF_TEST_ENABLE=true, the switch by which Ascend's own test suites also time their kernels."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from opreg.backend import Report
from opreg.board import Device
from opreg.op import Op
from opreg.spec.catalogue import SPEC_COPIES


def time_if_asked(folder: Path, ops: Sequence[Op], device: Device) -> Report:
    """Run `opreg bench` on the code that was tested, now that no test worker is using the device."""
    report = Report()
    if os.environ.get("PERF_TEST_ENABLE", "").lower() not in ("true", "1") or not ops:
        return report
    if device.kind == "cpu":
        report.not_run["PERF_TEST_ENABLE needs a board or a GPU"] += len(ops)
        return report
    specs = [str(folder.parent / SPEC_COPIES / f"{op.name}.yaml") for op in ops]
    peers = ["--peer=eager", "--peer=torch_npu"]
    command = [sys.executable, "-m", "opreg", "bench", *specs, *peers, f"--generated={folder.parent}"]
    report.failed += subprocess.run(command).returncode != 0
    return report
