"""Turn a graph into loops over tiles, for every backend alike."""

from opreg.schedule.gates import Gate, gates
from opreg.schedule.program import (
    Carry,
    Finish,
    Fold,
    Let,
    Loop,
    Program,
    Scan,
    Stage,
    Start,
    Statement,
    Store,
    Temporary,
    flattened,
)
from opreg.schedule.scheduler import Schedule, identity, schedule

__all__ = [
    "Carry",
    "Finish",
    "Fold",
    "Gate",
    "Let",
    "Loop",
    "Program",
    "Scan",
    "Schedule",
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
