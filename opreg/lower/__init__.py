"""Rewrite a graph until it uses only what a target has."""

from opreg.lower.expand import Lowered, lower, lower_definition
from opreg.lower.target import Target

__all__ = ["Lowered", "Target", "lower", "lower_definition"]
