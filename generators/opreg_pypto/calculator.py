"""PyPTO's CPU calculator, which its wheel ships as source: built once for each torch, then cached."""

import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from opreg.cache import cached_folder
from opreg.errors import ToolchainError

LIBRARY = "calculator.so"


def calculator() -> Path:
    """The shared library with which PyPTO's verifier evaluates operations."""
    return (
        cached_folder("pypto", f"calculator-{version('pypto')}-torch-{torch.__version__}", _build) / LIBRARY
    )


def _build(folder: Path) -> None:
    print("Building PyPTO's CPU calculator. This takes about a minute, once.", file=sys.stderr)
    try:
        subprocess.run(
            [*_compile_command(), "-o", folder / LIBRARY], check=True, capture_output=True, text=True
        )
    except FileNotFoundError as error:
        raise ToolchainError(f"PyPTO's CPU calculator needs a C++20 compiler: {error}") from None
    except subprocess.CalledProcessError as error:
        raise ToolchainError(f"PyPTO's CPU calculator did not build:\n{error.stderr[-2000:]}") from None


def _compile_command() -> list[str]:
    # PyPTO's own CMake file forces C++17, which the headers of torch 2.14 reject. There is no rpath:
    # both packages are imported first, so one build serves every environment with these versions.
    spec = find_spec("pypto")
    assert spec and spec.origin
    pypto_lib, torch_root = Path(spec.origin).with_name("lib"), Path(torch.__file__).parent
    return [
        os.environ.get("CXX", "c++"),
        *["-std=c++20", "-O0", "-w", "-shared", "-fPIC", "-D__DEVICE__"],
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{pypto_lib}/calculator/include",
        f"-I{torch_root}/include",
        f"-I{torch_root}/include/torch/csrc/api/include",
        *map(str, sorted(pypto_lib.glob("calculator/src/*.cpp"))),
        *[f"-L{pypto_lib}", f"-L{torch_root}/lib", "-lc_sec", "-ltorch_cpu", "-lc10"],
    ]
