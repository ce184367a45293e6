"""What the C++ backends share: GoogleTest, CMake, case data, and the judge in opreg_gtest.h."""

from opreg.testing.gtest.cmake import INCLUDE, Build, BuildError, Outcome, configured
from opreg.testing.gtest.data import CaseData, Expected, case_name, write_suite

HEADER = INCLUDE / "opreg_gtest.h"

__all__ = [
    "HEADER",
    "Build",
    "BuildError",
    "CaseData",
    "Expected",
    "Outcome",
    "case_name",
    "configured",
    "write_suite",
]
