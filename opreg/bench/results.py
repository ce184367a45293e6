"""What a run measured, and the figures that follow from it."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field

OURS = "opreg"


@dataclass
class Result:
    """One workload. Each contestant has either a time in microseconds or an error."""

    workload: str
    moved_bytes: int = 0  # each input read once and each output written once
    scratch_bytes: int = 0  # the device memory that the generated call takes beyond its outputs
    times: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)  # the most that a call holds beyond its inputs

    def record(self, contestant: str, error: Exception) -> None:
        self.errors[contestant] = " ".join(f"{type(error).__name__}: {error}".split())[:400]

    @property
    def over_best_peer(self) -> float | None:
        peers = [time for name, time in self.times.items() if name != OURS]
        return self.times[OURS] / min(peers) if peers and OURS in self.times else None


@dataclass
class Run:
    device: str
    versions: dict[str, str]
    copy_bytes_per_us: float
    results: list[Result] = field(default_factory=list)
    host: list[Result] = field(default_factory=list)

    @property
    def contestants(self) -> list[str]:
        return list(dict.fromkeys([OURS, *(name for r in self.results for name in (*r.times, *r.errors))]))

    @property
    def failed(self) -> bool:
        return any(OURS in result.errors for result in (*self.results, *self.host))

    def floor(self, result: Result) -> float:
        """The time in which a plain copy moves as many bytes."""
        return result.moved_bytes / self.copy_bytes_per_us

    def speedups(self) -> dict[str, tuple[float, int]]:
        """For each peer and the floor: the geometric mean of its time over ours, and of how many."""
        ratios: dict[str, list[float]] = {}
        for result in self.results:
            if OURS not in result.times:
                continue
            for name, time in {**result.times, "floor": self.floor(result)}.items():
                ratios.setdefault(name, []).append(time / result.times[OURS])
        return {name: (statistics.geometric_mean(r), len(r)) for name, r in ratios.items() if name != OURS}

    def to_json(self) -> str:
        data = dataclasses.asdict(self)
        for row, result in zip(data["results"], self.results, strict=True):
            row |= {"floor": self.floor(result), "over_best_peer": result.over_best_peer}
        data["speedups"] = {name: mean for name, (mean, _) in self.speedups().items()}
        return json.dumps(data, indent=2) + "\n"
