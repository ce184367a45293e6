"""opreg: one spec per operator generates its kernels, its golden and their tests."""

from opreg.collecting import no_collections

with no_collections():
    from opreg.errors import SpecError, Unsupported
    from opreg.op import Op, Variant, load

__all__ = ["Op", "SpecError", "Unsupported", "Variant", "load"]
