"""What the generated tests of goldens call."""

import shlex
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import pytest

from opreg.op import Op
from opreg.testing import Case, check_autograd, check_case, check_gradients, check_oracle, tier
from opreg.testing.tightness import note_tightness
from opreg_numpy.source import function_name

_LEFT_OUT = {
    "left_out": "a float32 intermediate overflows or underflows",
    "gradients_left_out": "autograd gives NaN or noise, or a gradient's intermediate is out of range",
}


def check_golden(case: Case, golden: Callable[..., object], request: pytest.FixtureRequest) -> None:
    """The golden and the oracle must both lie in the formula's intervals."""
    __tracebackhide__ = True
    repeat = f"OPREG_TIER={tier()} pytest {shlex.quote(f'{request.path}::{request.node.name}')}"

    def kernel(inputs: Mapping[str, Any], attrs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        golden(**inputs, **attrs, out=tuple(outputs.values()))

    if intervals := check_case(case, kernel, repeat):
        note_tightness(case, intervals)
    if case.op.spec.oracle is None:
        request.node.user_properties.append(("place", "on the CPU without an oracle"))
    else:
        request.node.user_properties.append(("place", "on the CPU against PyTorch"))
        request.node.user_properties.append(("left_out", check_oracle(case)))


def check_golden_gradients(case: Case, golden: Callable[..., object], request: pytest.FixtureRequest) -> None:
    """The goldens of the forward and backward together, and torch.autograd through the forward's oracle."""
    __tracebackhide__ = True
    package = golden.__module__.rpartition(".")[0]

    def call(op: Op, arguments: Mapping[str, Any]) -> Any:
        name = function_name(op)
        return getattr(import_module(f"{package}.{name}"), name)(**arguments)

    check_gradients(case, call)
    if case.op.spec.oracle is None or isinstance(case.op.spec.backward, str):
        request.node.user_properties.append(("place", "as gradients without an oracle"))
    else:
        request.node.user_properties.append(("place", "as gradients against torch.autograd"))
        request.node.user_properties.append(("gradients_left_out", check_autograd(case)))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    passed = terminalreporter.stats.get("passed", [])
    for key, cause in _LEFT_OUT.items():
        if count := sum(dict(report.user_properties).get(key, 0) for report in passed):
            terminalreporter.write_line(f"{count:,} elements were not held to the oracle: {cause}")
