"""Run generated pytest files over all cores, and count what ran where."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from opreg.backend import Report

NONE_COLLECTED = 5  # an exit status of pytest


def run_pytest(
    paths: Sequence[Path], env: Mapping[str, str] | None = None, args: Sequence[str] = ()
) -> Report:
    """A test says where it ran with `record_property("place", ...)`. A skip counts as not run."""
    report = Report()
    if not paths:
        return report
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-n", "auto"]
        command += [f"--junitxml={results}", "-o", "junit_family=xunit1", *args, *map(str, paths)]
        status = subprocess.run(command, env={**os.environ, **(env or {})}, check=False).returncode
        for test in ElementTree.parse(results).iter("testcase") if results.exists() else ():
            if test.find("failure") is not None or test.find("error") is not None:
                report.failed += 1
            elif (skip := test.find("skipped")) is not None:
                report.not_run[skip.get("message", "skipped")] += 1
            else:
                places = [p.get("value", "") for p in test.iter("property") if p.get("name") == "place"]
                report.passed.update(places or ["on the CPU"])
    if status not in (0, NONE_COLLECTED):
        report.failed = max(report.failed, 1)
    return report
