"""Write the files from which opreg_gtest.h loads a case."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opreg.dtypes import Array
from opreg.runtime.dispatch import dense_strides

Argument = str | float | Sequence[int] | Sequence[str]


@dataclass(frozen=True)
class Expected:
    """One output: its golden value, and the interval of each element, all in the output's dtype.

    -0 counts as less than +0. Where only NaN will do, `lower` is above `upper`.
    """

    golden: Array
    lower: Array
    upper: Array
    nan: Array
    overwrites: str | None = None  # the input whose memory it is
    strides: Sequence[int] | None = None  # row-major if None
    true: "Expected | None" = None  # a second interval, where it may lie apart from the first


@dataclass(frozen=True)
class CaseData:
    """A gtest's data. Inputs keep their strides; `arguments` are what the fixture needs to launch."""

    name: str
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Expected]
    arguments: Mapping[str, Argument] = field(default_factory=dict)


def write_suite(root: Path, suite: str, cases: Iterable[CaseData], program: str) -> list[str]:
    """Replace the suite's data under `root`, where bin/`program` looks for it. Returns the cases' names."""
    for stale in root.glob(f"{suite}.case_*"):
        shutil.rmtree(stale)
    names = []
    for case in cases:
        test = f"{suite}.{case.name}"
        _write_case(root / test, case, f"cd {root.resolve() / 'bin'} && ./{program} --gtest_filter={test}")
        names.append(case.name)
    (root / f"{suite}.cases").write_text("".join(f"{name}\n" for name in names))
    return names


def _write_case(folder: Path, case: CaseData, repeat: str) -> None:
    folder.mkdir(parents=True)
    fields: dict[str, Argument] = {
        "inputs": list(case.inputs),
        "outputs": list(case.outputs),
        "repeat": repeat,
    }
    for number, (name, array) in enumerate(case.inputs.items(), 1):
        storage, offset = _storage(array)
        (folder / f"input{number}.bin").write_bytes(storage.tobytes())
        fields |= _describe(name, array, _strides(array), offset, storage.size)
    for number, (name, expected) in enumerate(case.outputs.items(), 1):
        suffix = f"{number}.bin" if number > 1 else ".bin"
        for part in ("golden", "lower", "upper", "nan"):
            (folder / f"{part}{suffix}").write_bytes(getattr(expected, part).tobytes())
        if expected.true:
            fields[f"tensor.{name}.has_true"] = True
            for part in ("lower", "upper", "nan"):
                (folder / f"true_{part}{suffix}").write_bytes(getattr(expected.true, part).tobytes())
        shape = expected.golden.shape
        strides = expected.strides or dense_strides(shape)
        last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        fields |= _describe(name, expected.golden, strides, 0, last + 1 if expected.golden.size else 0)
        if expected.overwrites:
            fields[f"tensor.{name}.overwrites"] = expected.overwrites
        for source, array in case.inputs.items():
            if _broadcasts(array.shape, shape):
                fields[f"tensor.{name}.along.{source}"] = _strides(np.broadcast_to(array, shape))
    lines = (f"{key} {_words(value)}\n" for key, value in {**fields, **case.arguments}.items())
    (folder / "case.txt").write_text("".join(lines))


def _storage(array: Array) -> tuple[Array, int]:
    """All the memory that a view spans, and its first element's place in that."""
    if array.size == 0:
        return array, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, _strides(array), strict=True)]
    lowest = array[(..., *(slice(-1, None) if reach < 0 else slice(None) for reach in reaches))]
    storage = as_strided(lowest.view(f"u{array.itemsize}"), [1 + sum(map(abs, reaches))], [array.itemsize])
    # A view that starts off alignment must still do so when it is loaded.
    lead = storage.ctypes.data % 16 // array.itemsize
    return np.pad(storage, (lead, 0)) if lead else storage, lead - sum(min(reach, 0) for reach in reaches)


def _describe(name: str, array: Array, strides: Sequence[int], offset: int, span: int) -> dict[str, Argument]:
    return {
        f"tensor.{name}.dtype": array.dtype.name,
        f"tensor.{name}.shape": array.shape,
        f"tensor.{name}.strides": strides,
        f"tensor.{name}.offset": offset,
        f"tensor.{name}.span": span,
    }


def _strides(array: Array) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def _words(value: Argument) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Sequence):
        return " ".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)
