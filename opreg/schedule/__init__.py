"""Turn a graph into loops over tiles, for every backend alike."""

from opreg.schedule.gates import Gate, gates
from opreg.schedule.program import (
    Carry,
    Finish,
    Fold,
    Let,
    Limit,
    Loop,
    Program,
    Scan,
    Skip,
    Stage,
    Start,
    Statement,
    Store,
    Temporary,
    flattened,
    identity,
)
from opreg.schedule.scheduler import Schedule, schedule

__all__ = [
    "Carry",
    "Finish",
    "Fold",
    "Gate",
    "Let",
    "Limit",
    "Loop",
    "Program",
    "Scan",
    "Schedule",
    "Skip",
    "Stage",
    "Start",
    "Statement",
    "Store",
    "Temporary",
    "flattened",
    "gates",
    "identity",
    "schedule",
]
