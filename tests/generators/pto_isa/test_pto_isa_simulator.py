"""Generated testcases on the simulator: right kernels pass, and each planted fault fails.

A build takes seconds however little is in it, so all of these ops share one, which is cached.
"""

from collections import defaultdict
from dataclasses import replace

import pytest

from opreg.cache import cached_folder, digest
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg_pto_isa import backend, checker
from opreg_pto_isa.building import configured
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.testing import SMALLEST_UB_BYTES, run_gtests, with_traces_checked

SCALE = """
inputs: {x: 'float32[N, C]', weight: 'float32[C]'}
outputs: {y: 'float32[N, C]'}
semantics: y = weight * x
cases: [{x: [72, 71], weight: [71]}]
"""
CENTRE = """
inputs: {x: float32}
attrs: {dim: {type: axis, default: -1}}
outputs: {y: float32}
semantics: y = x - mean(x, dim)
cases: [{x: [9, 20]}, {x: [19, 300]}, {x: [3, 4096]}, {x: [300, 20], dim: 0}]
"""

RIGHT = {
    "scale": SCALE,
    "centre": CENTRE,
    "corner": """
inputs: {a: 'float32[R, C]', b: {type: 'float32[R, C]', valid: [rows, cols]}}
attrs: {rows: int, cols: int}
outputs: {y: 'float32[R, C]'}
semantics: y = where(valid(b), a + b, a)
cases:
  - {a: [70, 600], b: [70, 600], rows: 33, cols: 513}
  - {a: [5, 9], b: [5, 9], rows: 0, cols: 4}
  - {a: [5, 9], b: [5, 9], rows: 5, cols: 9}
""",
    # A product that must wrap before it is widened, and a rounding that must not be skipped.
    "narrow": """
inputs: {a: int8, b: int16, x: float32}
outputs: {wide: int32, byte: int8, rounded: float32}
semantics: |
  wide = cast(a * a, int32) + cast(b, int32)
  byte = a + a
  rounded = cast(x, float16) * 3
""",
    # An input, an index and a condition with one value for each row, used on lines and on tiles.
    "per_row": """
inputs: {x: 'float32[R, C]', floor_of: 'float32[R]'}
outputs: {y: 'float32[R, C]', place: 'int32[R]'}
semantics: |
  peak = amax(x, C)
  y = where(peak > floor_of, x, floor_of + cast(index(C) == argmin(x, C), float32))
  place = index(R) * 2 + cast(argmin(x, C), int32)
""",
    # Names that C++, CMake, PTO-ISA or our own kernels use.
    "test": """
summary: 'Ends a comment */ "quoted" \\"\\"\\" ${X} ] # 中文 \\'
inputs: {half: 'float32[int, tile]', walk: 'float32[tile]', args: 'float32[int, tile]'}
attrs: {TADD: float, kLanes: int}
outputs: {main: 'float32[int, tile]'}
semantics: |
  f = half * walk + TADD
  main = where(index(tile) < kLanes, f, args)
""",
}

# The spec, the generated text, what replaces it, and what the failure must say.
FAULTS = {
    "wrong_operator": (SCALE, "TMUL(", "TADD(", "elements are wrong"),
    "dropped_tail": (SCALE, "band < walk.bands", "band < walk.bands - 1", "never written"),
    "dropped_chunk": (CENTRE, "chunk < walk.chunks;", "chunk < 1;", "elements are wrong"),
    "wrong_offset": (SCALE, "    Loader in", "    ++args.weight_port.offset;\n    Loader in", "are wrong"),
    "store_past_end": (SCALE, "    Loader in", "    ++args.y_port.offset;\n    Loader in", "past its end"),
    "no_replay": (CENTRE, "walk.chunks > 1", "false", "elements are wrong"),
    "no_barrier": (SCALE, "]); pipe_barrier(PIPE_V);", "]);", "race: "),
    "flags_left_set": (SCALE, "in.Finish();", "", "unmatched flag: "),
    "misaligned_buffer": (SCALE, "out(0x10040", "out(0x10048", "misaligned: "),
    "shared_buffers": (SCALE, "out(0x10040", "out(0xc040", "race: "),
}


@pytest.fixture(scope="module")
def results():
    """By op: the outcomes of its gtests, and what each core issued in them."""
    specs = RIGHT | {name: spec for name, (spec, *_) in FAULTS.items()}
    ops = [loads(f"name: {name}{spec}") for name, spec in specs.items()]
    files = [_planted(file) for file in render(ops, [backend]).files]
    key = digest(*(file.text for file in files))
    folder = cached_folder("generated", key, lambda to: write_files(to, files)) / backend.folder
    names = {folder_name(op): op.name for op in ops}
    outcomes, traces = defaultdict(list), defaultdict(set)
    with configured(folder, ops, None) as build:
        for outcome in with_traces_checked(build, run_gtests(build, folder, ops)):
            outcomes[names[outcome.test]].append(outcome)
            trace = (build.folder / outcome.case / "trace.txt").read_text()
            traces[names[outcome.test]].update(checker.cores(trace))
        build.compile(["a2a3-kernels"])
    return outcomes, traces


def _planted(file):
    if file.op not in FAULTS or not file.path.endswith("_kernel.cpp"):
        return file
    _, right, wrong, _ = FAULTS[file.op]
    assert right in file.text
    return replace(file, text=file.text.replace(right, wrong))


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(results, name):
    outcomes = results[0][name]
    assert len(outcomes) > 5
    assert [outcome for outcome in outcomes if outcome.status != "passed"] == []


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails(results, name):
    failures = [outcome.output for outcome in results[0][name] if outcome.status == "failed"]
    assert any(FAULTS[name][-1] in output for output in failures), failures


def test_the_cases_reach_every_pitch(results):
    loads_issued = {
        checker.parse(line)
        for core in results[1]["centre"]
        for line in core.splitlines()
        if " TLOAD " in line
    }
    assert {load.operands[0].pitch // 4 for load in loads_issued} == {32, 128, 512, 4096}


def test_a_row_that_fits_is_loaded_once_and_a_longer_one_in_each_pass(results):
    ratios = {
        core.count(" TLOAD ") / core.count(" TSTORE ") for core in results[1]["centre"] if " TSTORE " in core
    }
    assert ratios == {1, 2}


def test_removing_any_one_flag_or_barrier_is_caught(results):
    """Each line of the shared headers that synchronises, and of the kernels of two ops."""
    cores = sorted((core for name in RIGHT for core in results[1][name]), key=len)
    runs = [[checker.parse(line) for line in core.splitlines()] for core in cores]
    runs_by_site = defaultdict(list)
    for run in runs:
        for site in {event.site for event in run if event.name in checker.SYNCHRONISATION}:
            if ".h:" in site or site.startswith(("scale_", "centre_")):
                runs_by_site[site].append(run)

    def is_missed(site):
        for run in runs_by_site[site]:
            rest = [e for e in run if e.site != site or e.name not in checker.SYNCHRONISATION]
            if checker.check(rest, SMALLEST_UB_BYTES):
                return False
        return True

    shared = [
        text for path, text in backend.shared_files().items() if path.endswith(".h") and "trace" not in path
    ]
    written = sum(text.count(f"{name}(PIPE_") for text in shared for name in checker.SYNCHRONISATION)
    assert sum(".h:" in site for site in runs_by_site) == written
    assert [site for site in runs_by_site if is_missed(site)] == []
