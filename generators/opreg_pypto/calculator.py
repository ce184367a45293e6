"""PyPTO's CPU calculator, which its wheel ships as source: built once for each torch, then cached."""

import os
import shutil
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from opreg.building import run_build
from opreg.cache import cached_folder, digest
from opreg.errors import ToolchainError

LIBRARY = "calculator.so"

_MENDED = {
    # `index_select` gives its result new strides and then copies it onto itself. Where an axis has one valid
    # element, torch takes that for a partial overlap and raises. The line changes no value.
    b"tout.second = tout.second.view(outSize);": b"",
    # A right operand of 8 columns is taken for one block, to repeat along the left one. So `peak - x`
    # would have one column, and not 8.
    b"if (shape_other[1] == 8)": b"if (shape_other[1] == 8 && shape_self[1] > 1)",
}


def calculator() -> Path:
    """The shared library with which PyPTO's verifier evaluates operations."""
    key = f"calculator-{version('pypto')}-{digest(repr(_MENDED))}-torch-{torch.__version__}"
    return cached_folder("pypto", key, _build) / LIBRARY


def _build(folder: Path) -> None:
    print("Building PyPTO's CPU calculator. This takes about a minute, once.", file=sys.stderr)
    try:
        finished = run_build(_compile_command(folder), "PyPTO's CPU calculator")
    except FileNotFoundError as error:
        raise ToolchainError(f"PyPTO's CPU calculator needs a C++20 compiler: {error}") from None
    if finished.returncode:
        raise ToolchainError(f"PyPTO's CPU calculator did not build:\n{finished.stdout[-2000:]}")


def _compile_command(folder: Path) -> list[str]:
    # PyPTO's own CMake file forces C++17, which the headers of torch 2.14 reject. There is no rpath:
    # both packages are imported first, so one build serves every environment with these versions.
    spec = find_spec("pypto")
    assert spec and spec.origin
    pypto_lib, torch_root = Path(spec.origin).with_name("lib"), Path(torch.__file__).parent
    sources = shutil.copytree(pypto_lib / "calculator/src", folder / "src")
    for source in sources.glob("*.cpp"):
        for wrong, right in _MENDED.items():
            source.write_bytes(source.read_bytes().replace(wrong, right))
    return [
        os.environ.get("CXX", "c++"),
        *["-std=c++20", "-O0", "-w", "-shared", "-fPIC", "-D__DEVICE__"],
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{pypto_lib}/calculator/include",
        f"-I{torch_root}/include",
        f"-I{torch_root}/include/torch/csrc/api/include",
        *map(str, sorted(sources.glob("*.cpp"))),
        *[f"-L{pypto_lib}", f"-L{torch_root}/lib", "-lc_sec", "-ltorch_cpu", "-lc10"],
        *["-o", str(folder / LIBRARY)],
    ]
