"""Generated testcases on the simulator: right kernels pass, and each planted fault fails.

A build takes seconds however little is in it, so all of these ops share one, which is cached.
"""

import re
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
from opreg_pto_isa.testing import SMALLEST_UB_BYTES, run_gtests, run_in_batches, with_traces_checked

SYNCHRONISATION = ("set_flag", "wait_flag", "pipe_barrier")

SCALE = """
inputs: {x: 'float32[N, C]', weight: 'float32[C]'}
outputs: {y: 'float32[N, C]'}
semantics: y = weight * x
cases: [{x: [72, 71], weight: [71]}]
"""
# It comes back to each of its load buffers, since it has no weight to keep in one.
MANY_TRIPS = """
inputs: {x: 'float32[N, C]'}
outputs: {y: 'float32[N, C]'}
semantics: y = x * x
cases: [{x: [3000, 71]}]
"""
CENTRE = """
inputs: {x: float32}
attrs: {dim: {type: axis, default: -1}}
outputs: {y: float32}
semantics: y = x - mean(x, dim)
cases: [{x: [9, 20]}, {x: [19, 300]}, {x: [3, 4096]}, {x: [2, 30001]}, {x: [4, 8000]}, {x: [300, 20], dim: 0}]
"""
TOTAL = """
inputs: {x: 'float32[R, C]'}
outputs: {y: 'float32[R]'}
semantics: y = sum(x, C)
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
    # Too much for buffers that all ports share, each wide enough for a float32.
    "kept": """
inputs: {x: 'float16[R, C]', once: 'float16[R, C]', weight: 'float32[C]', bias: 'float32[C]'}
outputs: {y: 'float16[R, C]'}
semantics: y = x * amax(x, C) * weight + bias + once
cases: [{x: [12, 8190], once: [12, 8190], weight: [8190], bias: [8190]}]
""",
    # In place, every share of a split row needs the old `scale`. Its cases cover each aliasing.
    "running_scale": """
inputs: {x: 'float32[R, H]', scale: 'float32[R]'}
outputs: {y: 'float32[R, H]', s: 'float32[R]'}
semantics: |
  s = 0.9 * scale + 0.1 * amax(abs(x), H)
  y = x / s
""",
    # An input that is only stored must be read before the other output overwrites it.
    "swap": """
inputs: {a: 'float32[R, (2, H)]', b: 'float32[R, (2, H)]'}
outputs: {p: 'float32[R, (2, H)]', q: 'float32[R, (2, H)]'}
semantics: |
  p = b
  q = a
""",
    # Values that are the same for each tile: a tensor with no axes, and arithmetic on attributes.
    "invariants": """
inputs: {x: 'float32[..., C]', gain: 'float32[]'}
attrs: {shift: float, flip: bool}
outputs: {y: 'float32[..., C]'}
semantics: y = where(flip, x * (gain + 1), cast(index(C), float32)) + abs(shift)
""",
    "ramp": """
inputs: {x: float32}
attrs: {along: {type: axis, default: -1}}
outputs: {y: float32}
semantics: y = x + cast(index(along), float32) / size(along)
""",
    # Two steps: a gather in a reduction, with an int64 index, and then a sum by subscript.
    "bags": """
inputs:
  table: float32[V, D]
  ids: {type: 'int64[N, L]', range: [0, V]}
  bag: {type: 'int32[N]', range: [0, B]}
  base: float32[B, D]
outputs: {y: 'float32[B, D]'}
semantics: y = scatter_add(base, B, bag, amax(table[ids], L))
""",
    "scans": """
inputs: {x: 'float32[..., L@dim]'}
attrs: {dim: {type: axis, default: -1}}
outputs: {total: float32, peak: float32, place: int64}
semantics: |
  total = cumsum(x, L)
  peak, place = cummax(x, L)
cases: [{x: [3, 8300]}, {x: [70, 40], dim: 0}]
""",
    # Subscripts that span one window, and three.
    "along": """
inputs: {x: 'float16[R, C]', at: {type: 'int32[R, M]', range: [0, C]}}
outputs: {y: 'float16[R, M]'}
semantics: y = gather(x, C, at)
cases: [{x: [9, 50], at: [9, 70]}, {x: [2, 9000], at: [2, 200]}]
""",
    "wide": """
inputs: {a: 'int64[N]', b: 'int64[N]', at: {type: 'int64[N]', range: [0, N]}}
outputs: {y: 'int64[N]', less: 'bool[N]'}
semantics: |
  y = maximum(a[at] * b, -b) + a
  less = (a < b) | (a == index(N))
""",
    "counted": """
inputs: {x: 'float32[R, C]', count: {type: 'int64[]', range: [0, R]}}
outputs: {y: 'float32[R, C]'}
semantics: y = where(index(R) < count, x + x * 3, 0)
""",
    # Each operand plain and transposed, with two tiles along each axis. A depth of 0 is the vector cores'.
    "product": """
inputs: {a: 'float32[M, K]', b: 'float32[N, K]', c: 'float32[K, M]', d: 'float32[K, N]'}
outputs: {y: 'float32[M, N]'}
semantics: y = dot(a, b, K) - dot(c, d, K)
cases:
  - {a: [3, 300], b: [700, 300], c: [300, 3], d: [300, 700]}
  - {a: [3, 0], b: [5, 0], c: [0, 3], d: [0, 5]}
""",
    # Three steps that a core can take a row through. A single long row is better split.
    "chain": """
inputs: {x: 'float32[N, E]'}
attrs: {k: {type: int, min: 1, max: E}}
outputs: {y: 'float32[N, k]'}
semantics: |
  best, _ = topk(x, E, k)
  y = best - mean(x, E)
cases: [{x: [45, 20], k: 3}, {x: [1, 300000], k: 1}]
""",
    # One parameter for a float, and for an integer that a double cannot hold.
    "fill": """
dtypes: {T: [int64, float32]}
inputs: {x: T, mask: bool}
attrs: {value: {type: T}}
outputs: {y: T}
semantics: y = where(mask, value, x)
cases: [{x: [70], mask: [70], value: 9007199254740993}]
""",
    # Names that C++, CMake, PTO-ISA or our own kernels use.
    "test": """
summary: 'Ends a comment */ "quoted" \\"\\"\\" ${X} ] # 中文 \\'
inputs: {half: 'float32[int, tile]', walk: 'float32[tile]', ub: 'float32[int, tile]'}
attrs: {TADD: float, kLanes: int}
outputs: {main: 'float32[int, tile]'}
semantics: |
  f = half * walk + TADD
  main = where(index(tile) < kLanes, f, ub)
""",
}

# The spec, the generated text, what replaces it, and what the failure must say.
FAULTS = {
    "wrong_operator": (SCALE, "TMUL(", "TADD(", "elements are wrong"),
    "dropped_tail": (SCALE, "at < walk.tiles", "at < walk.tiles - 1", "never written"),
    "dropped_trip": (TOTAL, "trip < walk.trips;", "trip < 1;", "elements are wrong"),
    "dropped_share": (TOTAL, "Shared(walk);", "walk;", "elements are wrong"),
    "never_split": (TOTAL, "walk.shares == 1 ||", "true ||", "split program was to run"),
    "wrong_offset": (SCALE, "weight_stride_c})", "weight_stride_c}, 1)", "are wrong"),
    "store_past_end": (SCALE, "y_stride_c})", "y_stride_c}, 1)", "past its end"),
    "no_barrier": (SCALE, "VECTOR_BARRIER();", "", "race: "),
    "flags_left_set": (SCALE, "in.Finish();", "", "unmatched flag: "),
    "misaligned_buffer": (SCALE, "Storer out(", "ub.Take(8); Storer out(", "misaligned: "),
    "shared_buffers": (
        MANY_TRIPS,
        "Loader in(",
        "ub.Take(-kLanes * 4); Loader in(",
        "race: ",
    ),
}


@pytest.fixture(scope="module")
def project():
    specs = RIGHT | {name: spec for name, (spec, *_) in FAULTS.items()}
    ops = [loads(f"name: {name}{spec}") for name, spec in specs.items()]
    files = [_planted(file) for file in render(ops, [backend]).files]
    key = digest(*(file.text for file in files))
    return cached_folder("generated", key, lambda to: write_files(to, files)) / backend.folder, ops


@pytest.fixture(scope="module")
def results(project):
    """By op: the outcomes of its gtests, and what each core issued in them."""
    folder, ops = project
    names = {folder_name(op.name): op.name for op in ops}
    outcomes, traces = defaultdict(list), defaultdict(set)
    with configured(folder, ops, None) as build:
        for outcome in with_traces_checked(build, run_gtests(build, folder, ops)):
            outcomes[names[outcome.test]].append(outcome)
            trace = (build.folder / outcome.case / "trace.txt").read_text()
            traces[names[outcome.test]].update(checker.cores(trace.splitlines(keepends=True)))
        build.compile(["a2a3-kernels", "host-pass"])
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


def test_a_run_in_batches_keeps_the_data_of_failed_cases_only(project, results, monkeypatch):
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", "1")
    folder, ops = project
    names = ("scale", "dropped_tail", "no_barrier")
    with configured(folder, ops, None) as build:
        outcomes = run_in_batches(build, folder, [op for op in ops if op.name in names], None)
        kept = {outcome.case for outcome in outcomes if (build.folder / outcome.case).exists()}
    statuses = {outcome.case: outcome.status for name in names for outcome in results[0][name]}
    assert {outcome.case: outcome.status for outcome in outcomes} == statuses
    assert kept == {case for case, status in statuses.items() if status == "failed"}


def test_the_cases_reach_every_pitch(results):
    loads_issued = {
        checker.parse(line)
        for core in results[1]["centre"]
        for line in core.splitlines()
        if " TLOAD " in line
    }
    assert {load.operands[0].pitch // 4 for load in loads_issued} == {32, 128, 512, 4096}


def test_a_row_that_the_load_buffers_can_keep_is_read_once(results):
    """Also where it is streamed, which takes three loops. A row of many more tiles is read in each."""
    cores = [core for core in results[1]["centre"] if " TSTORE " in core]
    streamed = [core for core in cores if core.count("wait_flag MTE2 V") == 3 * core.count(" TSTORE ")]
    assert {1, 3} <= {core.count(" TLOAD ") / core.count(" TSTORE ") for core in streamed}


def test_rows_of_halves_and_their_float32_weights_are_each_read_once(results):
    def moved(core, name):
        tiles = [checker.parse(line).operands[0] for line in core.splitlines() if f" {name} " in line]
        return sum(tile.rows * tile.width for tile in tiles)

    three_rows, weight = 3 * 8190 * 2, 8190 * 4
    cores = [core for core in results[1]["kept"] if moved(core, "TSTORE") == three_rows]
    assert {moved(core, "TLOAD") for core in cores} == {2 * three_rows + 2 * weight}


def test_rows_past_a_count_are_not_loaded(results):
    assert any(core.count(" TLOAD ") == 1 and " TSTORE " in core for core in results[1]["counted"])


def test_removing_any_one_flag_or_barrier_is_caught(results):
    """Each line of the shared headers that synchronises, and of the kernels of two ops.

    Split kernels are left out: their rows are always long, so the barriers in FoldHalves hide others.
    """
    cores = sorted((core for name in RIGHT for core in results[1][name]), key=len)
    runs = [[checker.parse(line) for line in core.splitlines()] for core in cores]
    lines_to_test = {}
    for name in ("scale", "centre"):
        op = loads(f"name: {name}{RIGHT[name]}")
        kernels = next(f.text for f in render([op], [backend]).files if f.path.endswith("_kernel.cpp"))
        lines_to_test[f"{name}_kernel.cpp"] = kernels.partition("Split")[0].count("\n")
    runs_by_site = defaultdict(list)
    for run in runs:
        for site in {event.site for event in run if event.name in SYNCHRONISATION}:
            file, line = site.split(":")
            if file.endswith(".h") or int(line) < lines_to_test.get(file, 0):
                runs_by_site[site].append(run)

    def is_missed(site):
        for run in runs_by_site[site]:
            rest = [e for e in run if e.site != site or e.name not in SYNCHRONISATION]
            if checker.check(rest, SMALLEST_UB_BYTES):
                return False
        return True

    shared = [
        text for path, text in backend.shared_files().items() if path.endswith(".h") and "trace" not in path
    ]
    written = sum(
        len(re.findall(r"_flag\(PIPE_|VECTOR_BARRIER\(\);|pipe_barrier\(PIPE_M\);", text)) for text in shared
    )
    assert sum(".h:" in site for site in runs_by_site) == written
    assert " ".join(site for site in runs_by_site if is_missed(site)) == ""
