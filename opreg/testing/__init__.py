"""What generated tests import: derived cases, acceptance intervals, and the judge that applies them."""

from opreg.testing.acceptance import Bounds, acceptance
from opreg.testing.case import Case
from opreg.testing.derive import derive_cases, spec_cases
from opreg.testing.evaluation import Leeway
from opreg.testing.gradients import check_autograd, check_gradients, gradient_cases
from opreg.testing.judge import check_case, check_outputs, check_program
from opreg.testing.oracle import check_oracle
from opreg.testing.spec_copy import spec_of
from opreg.testing.tiers import tier
from opreg.testing.tightness import check_tightness
from opreg.testing.tiles import Budget, Tiler, Tiling

__all__ = [
    "Bounds",
    "Budget",
    "Case",
    "Leeway",
    "Tiler",
    "Tiling",
    "acceptance",
    "check_autograd",
    "check_case",
    "check_gradients",
    "check_oracle",
    "check_outputs",
    "check_program",
    "check_tightness",
    "derive_cases",
    "gradient_cases",
    "spec_cases",
    "spec_of",
    "tier",
]
