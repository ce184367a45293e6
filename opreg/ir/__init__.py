"""The typed graph of an op, and how formula text becomes one."""

from opreg.ir.graph import LEAVES, Graph, Node, Space
from opreg.ir.match import match

__all__ = ["LEAVES", "Graph", "Node", "Space", "match"]
