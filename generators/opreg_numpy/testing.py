"""What the generated tests of goldens call."""

import shlex
from collections.abc import Callable
from typing import Any

import pytest

from opreg.testing import Case, check_case, check_oracle, tier


def check_golden(case: Case, golden: Callable[..., object], request: pytest.FixtureRequest) -> None:
    """The golden and the oracle must both lie in the formula's intervals."""
    __tracebackhide__ = True
    repeat = f"OPREG_TIER={tier()} pytest {shlex.quote(f'{request.path}::{request.node.name}')}"
    check_case(case, lambda inputs, attrs, out: golden(**inputs, **attrs, out=tuple(out.values())), repeat)
    if case.op.spec.oracle is None:
        request.node.user_properties.append(("place", "on the CPU without an oracle"))
    else:
        request.node.user_properties.append(("place", "on the CPU against PyTorch"))
        request.node.user_properties.append(("left_out", check_oracle(case)))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    passed = terminalreporter.stats.get("passed", [])
    if count := sum(dict(report.user_properties).get("left_out", 0) for report in passed):
        terminalreporter.write_line(
            f"{count:,} elements were not held to the oracle: a float32 intermediate overflows or underflows"
        )
