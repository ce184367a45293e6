"""Named arrays in .safetensors and .npz files."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from opreg.dtypes import Array, numpy_dtype

SUFFIXES = (".safetensors", ".npz")


def check_suffix(path: Path) -> None:
    if path.suffix not in SUFFIXES:
        raise ValueError(f"{path}: the name must end in {' or '.join(SUFFIXES)}")


def read_tensors(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays, and the metadata that a .safetensors file may have."""
    check_suffix(path)
    bfloat16 = numpy_dtype("bfloat16")  # from here on safetensors knows the name too
    try:
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "numpy") as file:
                return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            # NumPy saves bfloat16 as two raw bytes.
            return {k: x.view(bfloat16) if x.dtype == "V2" else x for k, x in archive.items()}, {}
    except (safetensors.SafetensorError, zipfile.BadZipFile, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: cannot read tensors: {error}") from None


def write_tensors(path: Path, arrays: Mapping[str, Array], attrs: Mapping[str, Any] | None = None) -> None:
    """Replaces the file in one step. Attributes become JSON metadata, in a .safetensors file only."""
    check_suffix(path)
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    dense = {name: np.array(array, order="C") for name, array in arrays.items()}
    try:
        if path.suffix == ".safetensors":
            metadata = {name: json.dumps(value) for name, value in (attrs or {}).items()}
            staged.write_bytes(safetensors.numpy.save(dense, metadata or None))
        else:
            # Not np.savez, whose own keywords could clash with an output's name.
            with zipfile.ZipFile(staged, "w") as archive:
                for name, array in dense.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
