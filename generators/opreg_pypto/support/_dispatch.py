"""In the output folder this is a copy of the dispatcher. Here it only lends the names."""

from opreg.runtime.dispatch import Plan, Signature, View, bind, check_overlap, port_names

__all__ = ["Plan", "Signature", "View", "bind", "check_overlap", "port_names"]
