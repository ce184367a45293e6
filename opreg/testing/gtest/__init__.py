"""What the C++ backends share: GoogleTest, CMake, case data, and the judge in opreg_gtest.h."""

from opreg.testing.gtest.cases import case_data, gtest_cases, named_cases, suite_name
from opreg.testing.gtest.cmake import INCLUDE, Build, BuildError, Outcome, configured, jobs, report
from opreg.testing.gtest.data import CaseData, Expected, write_suite

HEADER = INCLUDE / "opreg_gtest.h"

__all__ = [
    "HEADER",
    "Build",
    "BuildError",
    "CaseData",
    "Expected",
    "Outcome",
    "case_data",
    "configured",
    "gtest_cases",
    "jobs",
    "named_cases",
    "report",
    "suite_name",
    "write_suite",
]
