"""The checker on traces that are written by hand."""

import pytest

from opreg_pto_isa.checker import check, cores, parse

UB_BYTES = 4096


def tile(access, address, size=256):
    return f"{access}{address},1,{size},{size},{size}"


def flag(source, target, number=0):
    return [f"set_flag {source} {target} {number}", f"wait_flag {source} {target} {number}"]


LOAD = f"TLOAD MTE2 {tile('w', 0)}"
DOUBLE = f"TADD V {tile('w', 256)} {tile('r', 0)} {tile('r', 0)}"
SQUARE = f"TMUL V {tile('w', 512)} {tile('r', 256)} {tile('r', 256)}"
STORE = f"TSTORE MTE3 {tile('r', 256)}"
BARRIER = "pipe_barrier V"
SUM_OF_INTEGERS = [f"TROWSUM V {tile('w', 256)} {tile('r', 0)}", f"TROWSUM S {tile('w', 256)}"]
TRIP = [LOAD, *flag("MTE2", "V"), DOUBLE, *flag("V", "MTE3"), STORE]
L1, L0A, L0B, L0C = (number << 24 for number in range(1, 5))
STAGE = f"TLOAD MTE2 {tile('w', L1, 512)}"
EXTRACT = f"TEXTRACT MTE1 {tile('w', L0A, 512)} {tile('r', L1, 512)}"
MULTIPLY = f"TMATMUL M {tile('w', L0C, 1024)} {tile('r', L0A, 512)} {tile('r', L0B, 512)}"
FIX = f"TSTORE FIX {tile('r', L0C, 1024)}"

SOUND = {
    "a product": [
        STAGE,
        *flag("MTE2", "MTE1"),
        EXTRACT,
        *flag("MTE1", "M"),
        MULTIPLY,
        *flag("M", "FIX"),
        FIX,
    ],
    "a later step's own buffers": [LOAD, "pipe_barrier ALL", f"TLOAD MTE2 {tile('w', 224)}"],
    "one trip": TRIP,
    "a barrier between dependent instructions": [DOUBLE, BARRIER, SQUARE],
    "a sum that the scalar unit ends": [*SUM_OF_INTEGERS, *flag("S", "V"), SQUARE],
    "the scalar unit's own sum": [*SUM_OF_INTEGERS, f"GetValue S {tile('r', 256)}"],
    "two readers": [DOUBLE, f"TABS V {tile('w', 512)} {tile('r', 0)}"],
    "order through a third pipe": [*TRIP, *flag("MTE3", "MTE2"), *TRIP],
    "a barrier on all pipes": [*TRIP, "pipe_barrier ALL", *TRIP],
    "in place": [f"TABS V {tile('w', 0)} {tile('r', 0)}"],
    "two halves of one buffer": [
        LOAD,
        *flag("MTE2", "V"),
        f"TABS V {tile('w', 0, 128)} {tile('r', 128, 128)}",
    ],
}
FAULTY = {
    "read before the load lands": ("race", [LOAD, DOUBLE]),
    "flag set before the load": ("race", [flag("MTE2", "V")[0], LOAD, flag("MTE2", "V")[1], DOUBLE]),
    "flag to the wrong pipe": ("race", [LOAD, *flag("MTE2", "MTE3"), DOUBLE]),
    "read after write": ("race", [DOUBLE, SQUARE]),
    "write after read": ("race", [SQUARE, DOUBLE]),
    "write after write": ("race", [LOAD, LOAD]),
    "barrier on another pipe": ("race", [DOUBLE, "pipe_barrier MTE2", SQUARE]),
    "a barrier for the scalar unit's sum": ("race", [*SUM_OF_INTEGERS, BARRIER, SQUARE]),
    "a maximum with nothing": ("empty", [f"TPARTMAX V {tile('w', 512)} {tile('r', 0)} r256,0,0,256,256"]),
    "wait without a set": ("unmatched flag", flag("MTE2", "V")[1:]),
    "set without a wait": ("unmatched flag", flag("MTE2", "V")[:1]),
    "second set may overtake the first wait": ("unmatched flag", flag("MTE2", "V") * 2),
    "no such event": ("unmatched flag", flag("MTE2", "V", 8)),
    "odd address": ("misaligned", [f"TLOAD MTE2 {tile('w', 16)}"]),
    "odd pitch": ("misaligned", ["TLOAD MTE2 w0,2,40,40,80"]),
    "past the end": ("oversized", [f"TLOAD MTE2 {tile('w', UB_BYTES - 128)}"]),
    "more rows than the type has": ("oversized", ["TLOAD MTE2 w0,3,32,32,64"]),
    "result over its operand": ("overlap", [f"TCVT V {tile('w', 0)} {tile('r', 0, 128)}"]),
    "one buffer into the next": ("overlap", [LOAD, "pipe_barrier MTE2", f"TLOAD MTE2 {tile('w', 224)}"]),
    "product before its operand": ("race", [EXTRACT, MULTIPLY]),
    "sums stored too soon": ("race", [MULTIPLY, FIX]),
    "past the end of L0A": ("oversized", [f"TEXTRACT MTE1 {tile('w', L0A + 65536 - 256, 512)}"]),
    "cube and vector in one kernel": ("two cores", [MULTIPLY, DOUBLE]),
}


def faults(lines):
    return check([parse(f"kernel.cpp:{number} {line}") for number, line in enumerate(lines, 1)], UB_BYTES)


@pytest.mark.parametrize("lines", SOUND.values(), ids=SOUND)
def test_sound_traces_pass(lines):
    assert faults(lines) == []


@pytest.mark.parametrize(("kind", "lines"), FAULTY.values(), ids=FAULTY)
def test_faults_are_found(kind, lines):
    assert {fault.kind for fault in faults(lines)} == {kind}


def test_a_race_names_both_instructions():
    (fault,) = faults([LOAD, DOUBLE])
    assert str(fault) == "race: TADD at kernel.cpp:2 may run before TLOAD at kernel.cpp:1 is over"


def test_cores_are_replayed_apart():
    assert list(cores(["core 0\n", "a\n", "b\n", "core 1\n", "c\n"])) == ["a\nb\n", "c\n"]


def test_a_number_in_a_trace_stands_for_an_earlier_line():
    a, b = "k.cpp:1 pipe_barrier V\n", "k.cpp:2 pipe_barrier V\n"
    trace = ["core 0\n", a, "1\n", b, "core 1\n", "0\n", "2\n", "1\n"]
    assert list(cores(trace)) == [a + a + b, "", b + a]
