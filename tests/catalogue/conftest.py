from collections import Counter

import pytest


@pytest.fixture(params=["numpy", "cpp", "triton", "pypto", "pto-isa"])
def backend(request):
    return request.param


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    counts = (dict(report.user_properties).get("opinfo", {}) for report in reports)
    for outcome, count in sum(map(Counter, counts), Counter()).most_common():
        terminalreporter.write_line(f"OpInfo inputs {outcome}: {count:,}")
