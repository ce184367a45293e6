"""How many cases to run."""

import os

TIERS = ("quick", "full")


def tier() -> str:
    chosen = os.environ.get("OPREG_TIER") or "quick"
    if chosen not in TIERS:
        raise ValueError(f"OPREG_TIER is {chosen}, but must be quick or full")
    return chosen
