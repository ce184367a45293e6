"""Calls an op's entry point, as _common/entry.h declares it."""

import ctypes
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from opreg.runtime import dispatch

from . import _library
from ._parameters import Value


class _Argument(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("is_number", ctypes.c_bool),
        ("whole", ctypes.c_int64),
        ("real", ctypes.c_double),
        ("count", ctypes.c_int),
        ("at", ctypes.c_int64 * dispatch.MAX_RANK),
    )


class _Status(ctypes.Structure):
    _fields_ = (("program", ctypes.c_char_p), ("error", ctypes.c_char_p))


class Refused(RuntimeError):
    """`Launch` launched nothing, and said why."""


@cache
def entry_of(folder: Path, op_name: str, arch: str | None) -> Any:
    entry = _library.load(folder, arch)[f"opreg_{op_name}"]
    entry.restype = _Status
    return entry


class Call:
    """One that lacks only its addresses and its stream."""

    def __init__(self, entry: Any, key: str, values: list[Value]) -> None:
        self.entry, self.key = entry, key.encode()
        self.arguments = (_Argument * (len(values) + 1))()
        self.tensors = {position: value for position, value in enumerate(values) if isinstance(value, str)}
        for position, value in enumerate(values):
            if isinstance(value, tuple):
                self.arguments[position] = _Argument(whole=value[0], count=len(value), at=value)
            elif not isinstance(value, str):
                whole = 0 if isinstance(value, float) else value
                self.arguments[position] = _Argument(is_number=True, whole=whole, real=value)

    def __call__(self, addresses: Mapping[str, int], stream: int | None) -> None:
        arguments = type(self.arguments).from_buffer_copy(self.arguments)
        for position, tensor in self.tensors.items():
            arguments[position].data = addresses[tensor]
        arguments[-1].data = stream
        if error := self.entry(self.key, arguments).error:
            raise Refused(error.decode())
