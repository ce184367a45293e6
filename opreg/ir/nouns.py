"""Names for the values that a formula leaves unnamed, so that generated code says what each one is."""

import math

from opreg.ir.graph import SCANS, Graph, Node

_LONGEST = 28  # characters

_ALIASES = {"unfused_mul": "mul", "unfused_div": "div", "divide": "div"}
_PHRASES = {
    "add": "{}_plus_{}",
    "sub": "{}_minus_{}",
    "mul": "{}_times_{}",
    "div": "{}_over_{}",
    "eq": "{}_is_{}",
    "lt": "{}_below_{}",
    "le": "{}_at_most_{}",
    "bitwise_and": "{}_and_{}",
    "bitwise_or": "{}_or_{}",
    "bitwise_not": "not_{}",
    "neg": "minus_{}",
    "maximum": "max_{}_{}",
    "minimum": "min_{}_{}",
    "amax": "max_{}",
    "amin": "min_{}",
    "dot": "{}_dot_{}",
}
_NUMBERS = {0: "zero", 1: "one", 2: "two", math.inf: "inf", -math.inf: "minus_inf"}
_KINDS = {
    "add": "added",
    "sub": "difference",
    "mul": "product",
    "div": "ratio",
    "neg": "negated",
    "abs": "magnitude",
    "sqrt": "root",
    "exp": "exponential",
    "log": "logarithm",
    "maximum": "larger",
    "minimum": "smaller",
    "where": "chosen",
    "cast": "converted",
    "sum": "total",
    "cumsum": "total",
    "amax": "highest",
    "cummax": "highest",
    "amin": "lowest",
    "cummin": "lowest",
    "dot": "product",
}


def noun_for(node: Node, graph: Graph) -> str:
    """A graph's only sum is its `total`. Several say what they add up."""
    is_reduction = node.reduces or node.op in SCANS
    kind = _kind_of(node)
    if is_reduction and sum(other.op == node.op or other.name == kind for other in graph.nodes) <= 1:
        return node.name or kind
    return node.name or description_of(node) or kind


def _kind_of(node: Node) -> str:
    """Such as `product` or `total`, whatever the operands are."""
    if node.dtype == "bool" and not node.reduces:
        return "condition"
    return _KINDS.get(_ALIASES.get(node.op, node.op), f"{node.op}_result")


def description_of(node: Node, depth: int = 2) -> str | None:
    """Such as `x_squared` or `rough_times_shrink`, if there are names at most `depth` calls away."""
    if depth == 0 or not node.args:
        return None
    words = [_word_for(arg, depth - 1) for arg in node.args]
    found = _idiom(node, words)
    if found is None and all(words) and node.op != "where":
        op = _ALIASES.get(node.op, node.op)
        found = _PHRASES.get(op, op + "_{}" * len(words)).format(*words)
    return found if found and len(found) <= _LONGEST else None


def _word_for(operand: Node, depth: int) -> str | None:
    if operand.op == "const":
        return _NUMBERS.get(operand.value)
    if operand.name or operand.op != "cast":
        return operand.name or description_of(operand, depth)
    return _word_for(operand.args[0], depth)


def _idiom(node: Node, words: list[str | None]) -> str | None:
    op, first = _ALIASES.get(node.op, node.op), words[0]
    match op, node.args:
        case "rsqrt", _:
            return "inverse_root"
        case "div", (Node("const", value=1), Node("sqrt")):
            return "inverse_root"
        case "div", (Node("const", value=1), _) if words[1]:
            return f"inverse_{words[1]}"
        case "div", (Node("sum"), Node("scalar") as count) if count.value.startswith("count_"):
            return "average"
        case "mul", (a, b) if a is b and first:
            return f"{first}_squared"
        case "mul", (_, Node("const")) if first:
            return f"scaled_{first}"
        case "mul", (Node("const"), _) if words[1]:
            return f"scaled_{words[1]}"
        case "bitwise_not", (Node("eq", _, (a, b)),) if a is b:
            return f"{a.name}_is_nan" if a.name else "is_nan"
        case "eq", (a, b) if a is b:
            return f"{first}_is_number" if first else "is_number"
        case "lt", (Node("abs", _, (a,)), Node("const", value=math.inf)):
            return f"{a.name}_is_finite" if a.name else "is_finite"
        case "lt", (Node("const", value=0), _) if words[1]:
            return f"{words[1]}_is_positive"
        case "lt", (_, Node("const", value=0)) if first:
            return f"{first}_is_negative"
        case "sqrt", (operand,) if not operand.name:
            return "root"
        case "where", (_, _, Node("const")) if words[1] and node.args[1].op != "const":
            return f"masked_{words[1]}"
        case "where", (_, Node("const"), _) if words[2] and node.args[2].op != "const":
            return f"masked_{words[2]}"
        case "cast", _ if first:
            return f"{first}_as_{node.variable or node.dtype}"
    return None
