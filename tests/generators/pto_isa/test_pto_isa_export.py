"""An exported testcase builds with nothing beside it, passes, and fails on the usual faults."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

import opreg
from opreg.backend import CUDA
from opreg.board import chip
from opreg.cache import cached_folder, digest
from opreg.emit.generate import finish_export
from opreg.testing import gtest, tier
from opreg_pto_isa import backend, headers
from opreg_pto_isa.files import folder_name

# What PTO-ISA's tests/cpu/st gives a testcase.
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(enclosing CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
find_package(GTest REQUIRED)
function(pto_cpu_sim_st name)
    add_executable(${name} main.cpp ${name}_kernel.cpp)
    target_compile_definitions(${name} PRIVATE __CPU_SIM)
    target_include_directories(${name} PRIVATE ${INCLUDE})
    target_link_libraries(${name} PRIVATE GTest::gtest_main dl)
endfunction()
add_subdirectory(${OP})
"""

# One build has them all, and the variable FAULT turns one on: the right text, and what replaces it.
FAULTS = {
    "no_eps": ("root, eps)", "root, $ ? 0.0f : eps)"),
    "padded_count": ("Elements(H)", "$ ? CeilDiv(H, 64) * 64 : Elements(H)"),
    "dropped_tail": ("at < walk.tiles", "at < walk.tiles - $"),
    "dropped_trip": ("trip < walk.trips", "trip < walk.trips - $"),
    "dropped_share": ("trip < walk.EndTrip(line)", "trip < walk.EndTrip(line) - $"),
    "taken_as_dense": ("{x_stride_rows, x_stride_h}", "{x_stride_rows, $ ? 1 : x_stride_h}"),
    "store_past_end": ("y_stride_h});", "y_stride_h}, $);"),
}


def exported(op, labels, out):
    drafts = backend.export(op, [op.variant(label) for label in labels], chip())
    return {file.path: file.text for file in finish_export(op, drafts, "", out)}


@contextmanager
def built(name, files):
    """Gives what runs its tests, with a fault turned on."""
    texts = files | {"CMakeLists.txt": PROJECT}

    def write(folder):
        (folder / name).mkdir()
        for path, text in texts.items():
            (folder / path).write_text(text)

    source = cached_folder("generated", digest(*texts.values()), write)
    with gtest.configured(source, {"INCLUDE": headers.find().include, "OP": name}) as build:
        build.compile()
        subprocess.run([sys.executable, source / name / "gen_data.py"], cwd=build.folder, check=True)
        yield lambda fault: subprocess.run(
            [f"./{name}"],
            cwd=build.folder / "bin",
            env=os.environ | {"FAULT": fault},
            capture_output=True,
            text=True,
        )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return exported(opreg.load("rms_norm"), ["float16", "float32"], tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def run(files):
    kernel = files["rms_norm/rms_norm_kernel.cpp"]
    for name, (right, wrong) in FAULTS.items():
        assert right in kernel, name
        kernel = kernel.replace(right, wrong.replace("$", f'!strcmp(getenv("FAULT"), "{name}")'))
    with built("rms_norm", files | {"rms_norm/rms_norm_kernel.cpp": kernel}) as run:
        yield run


def test_nothing_in_the_folder_names_opreg(files):
    assert [path for path, text in files.items() if "opreg" in text.lower()] == []


def test_the_right_kernel_passes_in_each_program(files, run):
    done = run("none")
    assert done.returncode == 0, done.stdout
    assert all(f'"{program}")' in files["rms_norm/main.cpp"] for program in ("held", "streamed", "split"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails(run, fault):
    assert "[  FAILED  ]" in run(fault).stdout


@pytest.mark.skipif(tier() != "full", reason="each build takes seconds")
@pytest.mark.parametrize("name", ["softmax_router", "store_kv_cache", "quant_matmul"])
def test_an_op_with_steps_passes_on_its_own(tmp_path, name):
    op = opreg.load(name)
    files = exported(op, [op.variants[0].label], tmp_path)
    assert [path for path, text in files.items() if "opreg" in text.lower()] == []
    with built(name, files) as run:
        done = run("none")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("name", "label", "needed", "needless"),
    [
        (
            "prelu",
            "float16",
            ["class Loader"],
            ["NanKeeper", "Temporary", "owned_axis", "walk.shares", "TSHLS"],
        ),
        ("add", "int8", ["TSHLS", "buffer + 2 * N"], ["HighWord", "std::is_same_v<T, int16_t>"]),
        ("sum", "float32", ["TROWSUM", "walk.shares ="], ["TROWMAX", "NanKeeper"]),
        ("amax", "float32", ["#define TROWMAX", "NanKeeper"], ["TROWSUM(", "TROWMIN"]),
    ],
)
def test_the_support_has_only_what_the_op_uses(name, label, needed, needless):
    op = opreg.load(name)
    support = backend.export(op, [op.variant(label)], chip())[f"{folder_name(name)}/tiling.h"]
    assert [text for text in (*needed, *needless) if text in support] == needed


def test_cuda_is_refused():
    op = opreg.load("prelu")
    with pytest.raises(opreg.Unsupported, match="Ascend"):
        backend.export(op, op.variants, CUDA)


def test_the_cube_cores_are_shown_nothing_of_the_vector_pipe():
    op = opreg.load("linear")
    support = backend.export(op, [op.variant("float16")], chip())["linear/tiling.h"]
    own = "".join(line for line in support.splitlines(keepends=True) if not line.startswith("#include"))

    def preprocessed(*macros):
        command = ["c++", "-E", "-P", "-w", "-xc++", "-D__CCE_AICORE__", *macros, "-"]
        return subprocess.run(command, input=own, capture_output=True, text=True, check=True).stdout

    for_cube = preprocessed("-DCUBE_LIBRARY")
    assert "TMATMUL(" in for_cube and "PIPE_V" not in for_cube
    assert "PIPE_V" in preprocessed()


def test_launch_takes_tensors_and_strides_in_the_spec_s_order():
    op = opreg.load("embedding")
    (header,) = (
        text for name, text in backend.export(op, op.variants, chip()).items() if "_launch.h" in name
    )
    parameters = re.findall(r"(\w+)[,)]", header.partition("Status Launch")[2])
    assert parameters[:3] == [*op.spec.inputs, "y"]
    assert [name for name in parameters if "weight_" in name] == ["weight_stride_v", "weight_stride_d"]
