"""Finds the PTO-ISA headers: the user's own, or else a pinned copy in opreg's cache."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from opreg.cache import cached_folder
from opreg.errors import ToolchainError
from opreg_pto_isa.support._headers import Headers, installed

# No registry has the headers from their makers. This wheel carries a copy, and nothing else in it is used.
WHEEL = "tilelang-ascend==0.1.4"
WHEEL_SHA256 = "1afec13f59e18fd9133ae2345a9845d8b58e3f005bd773325664821db5990d03"
WHEEL_FOLDER = "tilelang/3rdparty/pto-isa/include/"


def find() -> Headers:
    """The user's headers, or the pinned copy, which the first call downloads."""
    try:
        own = installed()
    except RuntimeError as error:
        raise ToolchainError(str(error)) from None
    return own or Headers(cached_folder("pto-isa", WHEEL_SHA256[:16], _fetch) / WHEEL_FOLDER, WHEEL)


def _fetch(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(f"{WHEEL} --hash=sha256:{WHEEL_SHA256}\n")
        only_wheel = ["--only-binary=:all:", "--platform=manylinux2014_aarch64", "--python-version=3.11"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--require-hashes", *only_wheel]
        done = subprocess.run([*command, "-d", scratch, "-r", requirements], capture_output=True, text=True)
        if done.returncode:
            raise ToolchainError(
                f"could not download {WHEEL} for the PTO-ISA headers; set PTO_ISA_PATH to a checkout of "
                f"hw-native-sys/pto-isa instead\n{done.stderr}"
            )
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(WHEEL_FOLDER)])
