"""The CANN Bench submission builds. Its results need the benchmark's checkout, and check.py judges those."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import opreg
from opreg.backend import get_backend
from opreg.testing import tier

EXAMPLE = Path(__file__).parents[2] / "examples" / "cann_bench"
WRAPPERS = "\n".join(path.read_text(encoding="utf-8") for path in (EXAMPLE / "cann_bench").glob("*.py"))
KERNELS = re.findall(r"^from \.kernels\.(\w+) import", WRAPPERS, re.MULTILINE)


def test_each_kernel_that_a_wrapper_imports_has_a_spec_that_triton_takes():
    assert KERNELS
    for op in (opreg.load(name, EXAMPLE / "specs") for name in KERNELS):
        assert [get_backend("triton").why_refused(op, variant) for variant in op.variants] == [None] * len(
            op.variants
        )


@pytest.mark.skipif(tier() != "full", reason="it generates fifty ops")
def test_a_copy_of_the_folder_builds_a_wheel_with_the_kernels(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "elsewhere")
    subprocess.run(["bash", copy / "build.sh"], check=True, capture_output=True)
    (wheel,) = (copy / "dist").glob("cann_bench*.whl")
    assert {f"cann_bench/kernels/{name}.py" for name in KERNELS} <= set(zipfile.ZipFile(wheel).namelist())
