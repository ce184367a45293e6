"""Decide, for every backend alike, which layouts an op needs and in how many passes it reads a row."""

from opreg.schedule.gates import gates
from opreg.schedule.layouts import layouts_for
from opreg.schedule.passes import Pass, Schedule, identity, schedule

__all__ = ["Pass", "Schedule", "gates", "identity", "layouts_for", "schedule"]
