"""Spells a node that works lane by lane, given its operands."""

from collections.abc import Sequence

from opreg.dtypes import HALVES
from opreg.ir import Node
from opreg_pto_isa.assembly import Value, View, read, updated, written
from opreg_pto_isa.instructions import Emitter, Operand, Scalar, bank_of
from opreg_pto_isa.rewrite import AXPY
from opreg_pto_isa.target import ROUNDINGS


def lane_by_lane(code: Emitter, node: Node, args: Sequence[Operand], c_type: str) -> Value:
    """`c_type` is that of the node's own dtype, which may be narrower than its lanes."""
    if node.op == "wrap":
        view, spare_bits = View("wrapping", f"BytesAs<Wrapping<{c_type}>>({{}})"), f"kSpareBits<{c_type}>"
        raised = code.call("TSHLS", "int", code.vector(args[0]), spare_bits, view=view)
        return code.call("TSHRS", "int", raised, spare_bits, view=view)
    if node.op == AXPY:
        term, factor = code.vector(args[1]), args[2]
        assert isinstance(factor, Scalar)
        result = code.spare_copy(code.vector(args[0]))
        code.emit(f"TAXPY({{}}, {{}}, {factor.text})", updated(result), read(term))
        return result
    if node.op == "cast":
        return _cast(code, node, code.vector(args[0]), c_type)
    if node.op in ROUNDINGS:
        return code.convert(args[0], "int", ROUNDINGS[node.op])
    if node.op == "where":
        return code.select(*args)
    if node.dtype == "bool" and node.operand_dtype != "bool":
        return code.compare(node.op, *args)
    return code.apply(node.op, *args)


def _cast(code: Emitter, node: Node, source: Value, c_type: str) -> Value:
    if node.dtype in HALVES:
        narrow, result = code.new("float"), code.new("float")
        view = View("narrow", f"LanesAs<{c_type}>({{}})")
        text = "TCVT({}, {}, RoundMode::CAST_RINT, SaturationMode::OFF)"
        code.emit(text, written(narrow, view), read(source))
        code.emit(text, written(result), read(narrow, view))
        return result
    if node.operand_dtype in HALVES or node.dtype == "int64":  # already rounded, or left to the store
        return source
    rounding = "CAST_TRUNC" if source.bank == "float" else "CAST_RINT"
    return code.convert(source, bank_of(node.dtype), rounding)
