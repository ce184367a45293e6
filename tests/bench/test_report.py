import json

import pytest

from opreg.bench import report
from opreg.bench.results import Result, Run


@pytest.fixture
def run():
    results = [
        Result("even", 3000, times={"opreg": 1.0, "eager": 1.0, "compile": 2.0}),
        Result("ahead", 3000, times={"opreg": 4.0, "eager": 16.0}, errors={"compile": "no luck"}),
        Result("broken", errors={"opreg": "y is wrong"}),
    ]
    return Run("A device", {"torch": "2"}, 3000.0, results)


def test_means_leave_out_what_was_not_timed(run):
    data = json.loads(run.to_json())
    assert data["speedups"] == pytest.approx({"eager": 2, "compile": 2, "floor": 0.5})
    assert [row["over_best_peer"] for row in data["results"]] == [1, 0.25, None]
    assert run.failed


def test_the_table_shows_failures_with_their_cause(run):
    text = report.table(run)
    row = next(line for line in text.splitlines() if "ahead " in line)
    assert row.replace("|", " ").split() == ["ahead", "1.0", "4.0", "16.0", "failed", "0.25", "0.250"]
    assert "opreg failed on broken: y is wrong" in text


def test_the_chart_is_a_png(run, tmp_path):
    pytest.importorskip("matplotlib")
    report.chart(run, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
