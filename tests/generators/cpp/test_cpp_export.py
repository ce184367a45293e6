"""An exported header stands alone, and its gtest finds faults."""

import re

import opreg
from opreg.board import DEFAULT_SOC, chip
from opreg.testing import gtest
from opreg_cpp import backend

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(exported CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(GTest REQUIRED)
enable_testing()
add_executable(exported all.cpp)
target_compile_options(exported PRIVATE -O0 -Wall -Wextra -Werror)
target_link_libraries(exported GTest::gtest_main)
add_test(NAME exported COMMAND exported)
"""
RIGHT = {"rms_norm": "float16", "argmax": "bfloat16", "floor_divide": "int64"}
RIGHT |= {"causal_attention": "float16", "store_kv_cache": "int8-int32"}
FAULTS = {
    "dropped_tail": ("i < length;", "i < (length > 8 ? length & ~7 : length);"),
    "wrong_stride": ("i * lines.step", "i * (lines.step != 0)"),
    "unwritten": ("y_out = y;", "if (y > 0) y_out = y;"),
    "overrun": ("y_out = y;", "(&y_out)[1] = y_out = y;"),
    "half_accumulation": (
        "total.Add(x * x);",
        "total.Add(T(running_total.Result() + x * x) - running_total.Result());",
    ),
}


def exported(name, label):
    op = opreg.load(name)
    return backend.export(op, [op.variant(label)], chip(DEFAULT_SOC))


def test_exported_tests_pass_in_one_program_and_find_planted_faults(tmp_path):
    files = {path: text for each in RIGHT.items() for path, text in exported(*each).items()}
    for name, (right, wrong) in FAULTS.items():
        assert right in files["rms_norm.h"]
        for suffix in (".h", "_test.cpp"):
            text = files[f"rms_norm{suffix}"].replace(right, wrong)
            files[name + suffix] = re.sub("(?i)rms_norm", name, text)
    files["all.cpp"] = "".join(f'#include "{name}_test.cpp"\n' for name in (*RIGHT, *FAULTS))
    for path, text in (files | {"CMakeLists.txt": PROJECT}).items():
        (tmp_path / path).write_text(text)
    with gtest.configured(tmp_path) as build:
        build.compile(["exported"])
        outcomes = build.test(["exported"])
    suites = [(outcome.case.partition("_Test")[0].lower(), outcome.status) for outcome in outcomes]
    assert {suite for suite, status in suites if status != "passed"} == set(FAULTS)
    assert {suite for suite, _ in suites} == {*RIGHT, *FAULTS}


def test_the_header_holds_only_what_the_kernel_uses():
    header = exported("exp", "float32")["exp.h"]
    assert "float exp(double x)" in header
    assert not re.search(r'#include "|opreg|Float16|Sum|Rows|ints|log', header)
