"""The Online rule: a reduction that waits only for a row's maximum joins the loop that finds it.

Each trip works against the greatest value so far, and first brings the total of earlier trips up to date:

    new_peak = maximum(peak, amax(s))
    total = total * exp(peak - new_peak) + sum(exp(s - new_peak))

The same goes for a `dot` of such a term, which makes attention one loop, and for the maximum's position.
A sum whose terms have weights is also kept at a smaller scale, in case it overflows before its last rescale.
One whose terms are masked also keeps the peak of the others, which tells whether an infinite peak gives NaN.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opreg.dtypes import INTEGER_RANGES
from opreg.ir import Graph, Node, axes_along
from opreg.ir.graph import PRODUCTS, QUOTIENTS
from opreg.ir.match import match
from opreg.schedule.gates import Gate
from opreg.schedule.program import identity
from opreg.schedule.rewriting import call, const, reduced, substituted, with_args
from opreg.schedule.running import BESIDE, LAST_TRIP, finite_shift, is_of_one_trip, ties

_TIES = ("(x == peak) | isnan(x)", "(x == peak) | ~(x == x)")
_SHRINK = 2.0**-32
_WHY_SHRUNK = "Until the peak is known, huge terms may overflow a sum that would end in range."
_WHY_CORRECTED = "This is 1, but NaN for an infinite peak, as in the formula."
_WHY_MASKED = "An infinite peak gives NaN only through a term that is not masked."


@dataclass(frozen=True)
class _Term:
    """An operand of the form `inside(exp(s - shift))`, whose sum is then put through `outside`."""

    exponential: Node
    inside: Callable[[Node], Node] = lambda term: term
    outside: Callable[[Node], Node] = lambda total: total
    is_weighted: bool = False  # `inside` has a factor of any size
    gates: tuple[Gate, ...] = ()  # `inside` gives 0 where one of these is shut

    @property
    def shift(self) -> Node:
        return self.exponential.args[0].args[1]


def joined(graph: Graph, row: frozenset[str], length: Node | None = None) -> Graph:
    """`length` is a scalar that has the row's extent. Without it, a row must not be empty."""
    if graph.carried:
        return graph
    if length:  # an earlier peak's rewrite has left a copy of it
        length = next((node for node in graph.leaves("scalar") if node.value == length.value), length)
    for peak in graph.nodes:
        is_extreme = peak.op in ("amax", "amin") and peak.over == row and not is_of_one_trip(peak)
        if is_extreme and peak.dtype != "bool" and (results := _Joiner(graph, peak, length).results()):
            return joined(substituted(graph, results), row, length)
    return graph


class _Joiner:
    def __init__(self, graph: Graph, peak: Node, length: Node | None) -> None:
        self.graph, self.peak, self.row = graph, peak, peak.over
        self.is_empty = call("eq", length, const(0, length), name="is_empty") if length else None
        self.corrections: dict[Node, Node] = {}  # by the formula's shift
        self.unmasked: dict[tuple[Gate, ...], Node] = {}
        self.all_masked: dict[tuple[Gate, ...], Node] = {}
        self.waiting = {peak}  # the nodes that need the peak
        for node in graph.nodes:
            if self.waiting.intersection(node.args):
                self.waiting.add(node)
        (self.scores,) = peak.args
        is_highest = peak.op == "amax"
        name = peak.name or ("highest" if is_highest else "lowest")
        self.last_peak = self._leaf(peak, name, identity(peak))
        of_tile = self._of_one_trip(peak, peak.args)
        extreme = "maximum" if is_highest else "minimum"
        self.new_peak = call(extreme, self.last_peak, of_tile, name=f"new_{name}", line=peak.line)
        self.shift = finite_shift(self.new_peak)
        self.rescale = call("exp", call("sub", self.last_peak, self.shift), name="rescale")
        self.exponentials: dict[Node, Node] = {}  # each of the formula's, against the peak so far

    def results(self) -> dict[Node, Node]:
        """What takes the place of the peak and of each reduction that joins it, if any does."""
        trips = {self.peak: (self.last_peak, self.new_peak)}
        terms: dict[Node, _Term] = {}
        spares: dict[Node, Node] = {}
        for node in self.graph.nodes:
            if node not in self.waiting or node is self.peak or node.over != self.row:
                continue
            if self._is_position(node):
                trips[node] = self._position(node)
            elif term := self._summed_term(node):
                operand = self._of_this_trip(term)
                trips[node], terms[node] = self._total(node, operand), term
                if node.op == "sum" and term.is_weighted:
                    spares[node] = spare = replace(node)
                    shrunk = call("mul", operand, const(_SHRINK, operand))
                    trips[spare], terms[spare] = self._total(node, shrunk, "shrunk_total"), term
                if term.gates and term.shift is self.peak and term.gates not in self.unmasked:
                    trip = self._unmasked_peak(node, term.gates)
                    trips[self.unmasked[term.gates]] = trip
        if len(trips) == 1:
            return {}
        next_values = [next_value for _, next_value in trips.values()]
        results = {
            node: Node(
                LAST_TRIP,
                node.dtype,
                (*pair, *next_values),
                node.op,
                node.along,
                self.row,
                variable=node.variable,
            )
            for node, pair in trips.items()
        }
        for node in list(trips)[1:]:
            if node in terms:
                results[node] = self._against_shift(node, terms[node], results[node])
            else:
                results[node] = Node(BESIDE, node.dtype, (results[node], self.peak), None, node.along)
        for node, spare in spares.items():
            results[node] = _unless_overflowed(results[node], results.pop(spare))
        return results

    def _summed_term(self, node: Node) -> _Term | None:
        waiting = [arg for arg in node.args if arg in self.waiting]
        if self.peak.op != "amax" or node.op not in ("sum", "dot") or len(waiting) != 1:
            return None
        term = self._term(waiting[0])
        # Against any other shift, a masked peak would leave the other terms with no finite correction.
        if term and term.shift is not self.peak and not set(term.gates) <= set(_masks_of(self.scores)):
            return None
        return term

    def _term(self, node: Node) -> _Term | None:
        """Take apart a product of one exponential, of what varies without the peak, and of row constants."""
        if node.op == "exp":
            (difference,) = node.args
            is_shifted = difference.op == "sub" and difference.args[0] is self.scores
            return _Term(node) if is_shifted and not difference.args[1].along & self.row else None
        for k in _linear_arguments(node):
            if node.args[k] in self.waiting and (term := self._term(node.args[k])):
                return self._through(node, k, term)
        return None

    def _through(self, node: Node, k: int, term: _Term) -> _Term | None:
        """The term, as argument `k` of a node that is linear in it."""

        def applied(value: Node) -> Node:
            return with_args(replace(node, name=None), [*node.args[:k], value, *node.args[k + 1 :]])

        others = [*node.args[:k], *node.args[k + 1 :]]
        if not self.waiting.intersection(others):
            within = replace(term, inside=lambda value: applied(term.inside(value)))
            if node.op == "where":
                return replace(within, gates=(*term.gates, Gate(node.args[0], k == 1)))
            return replace(within, is_weighted=True)
        if not axes_along(others) & self.row:
            return replace(term, outside=lambda total: applied(term.outside(total)))
        return None

    def _of_this_trip(self, term: _Term) -> Node:
        if term.exponential not in self.exponentials:
            shifted = call("sub", self.scores, self.shift, line=term.exponential.line)
            self.exponentials[term.exponential] = with_args(term.exponential, [shifted])
        return term.inside(self.exponentials[term.exponential])

    def _total(self, node: Node, operand: Node, name: str = "") -> tuple[Node, Node]:
        of_tile = self._of_one_trip(node, [operand if arg in self.waiting else arg for arg in node.args])
        name = name or ("total" if node.op == "sum" else "weighted")
        last = self._leaf(node, name, 0.0)
        return last, call("add", call("mul", last, self.rescale), of_tile, name=f"new_{name}", line=node.line)

    def _against_shift(self, node: Node, term: _Term, total: Node) -> Node:
        """The formula's own sum. Where it shifts by the peak itself, an infinite peak must still give NaN."""
        shift = term.shift
        if shift not in self.corrections:
            correction = self._unless_empty(call("exp", call("sub", self.peak, shift)))
            remark = _WHY_CORRECTED if shift is self.peak else ""
            self.corrections[shift] = replace(correction, name="correction", remark=remark)
        corrected = call("mul", total, self.corrections[shift])
        if term.gates and shift is self.peak:
            corrected = call("where", self._is_all_masked(term.gates), const(0.0, total), corrected)
        result = term.outside(corrected)
        if result is not corrected:
            result = self._unless_empty(result)
        return replace(result, name=node.name, line=node.line)

    def _unmasked_peak(self, node: Node, gates: tuple[Gate, ...]) -> tuple[Node, Node]:
        """The highest score that the gates leave. It is 0 at least, so that -inf says that there is none."""
        score, nothing = call("maximum", self.scores, const(0.0, self.peak)), const(-math.inf, self.peak)
        for condition, when in gates:
            score = call("where", condition, *((score, nothing) if when else (nothing, score)))
        self.unmasked[gates] = highest = reduced("amax", score, self.row)
        last = replace(self._leaf(node, "unmasked", -math.inf), along=score.along | self.row)
        return last, call("maximum", last, self._of_one_trip(highest, [score]), name="new_unmasked")

    def _is_all_masked(self, gates: tuple[Gate, ...]) -> Node:
        """Under a peak of +inf, only the terms with that score need be."""
        if gates not in self.all_masked:
            infinity = const(math.inf, self.peak)
            harmful = call("where", call("eq", self.peak, infinity), self.peak, const(0.0, self.peak))
            is_masked = call("lt", self.unmasked[gates], harmful, name="is_all_masked")
            self.all_masked[gates] = replace(is_masked, remark=_WHY_MASKED)
        return self.all_masked[gates]

    def _unless_empty(self, value: Node) -> Node:
        return call("where", self.is_empty, const(0.0, value), value) if self.is_empty else value

    def _is_position(self, node: Node) -> bool:
        choice = node.args[0]
        if node.op != "amin" or node.dtype != "int32" or choice.op != "where":
            return False
        condition, position, otherwise = choice.args
        # Trips give `otherwise` too, so it must lie past every position.
        if position.op != "index" or otherwise.value != position.value.replace("index", "size", 1):
            return False
        found = (match(condition, pattern, x=self.peak.dtype, peak=self.peak.dtype) for pattern in _TIES)
        return {"x": self.scores, "peak": self.peak} in found

    def _position(self, node: Node) -> tuple[Node, Node]:
        _, position, otherwise = node.args[0].args
        last = self._leaf(node, "position", INTEGER_RANGES[node.dtype][1])
        kept = call("where", ties(self.last_peak, self.new_peak), last, otherwise)
        candidates = call("where", ties(self.scores, self.new_peak), position, otherwise)
        return last, call("minimum", kept, self._of_one_trip(node, [candidates]), name="new_position")

    def _leaf(self, reduction: Node, name: str, first: float) -> Node:
        key = f"{name} {len(self.graph.leaves('carried'))} {self.graph.nodes.index(reduction)}"
        along = reduction.along | self.row
        leaf = Node("carried", reduction.dtype, (const(first, reduction),), key, along, name=name)
        return replace(leaf, variable=reduction.variable)

    def _of_one_trip(self, reduction: Node, args: Sequence[Node]) -> Node:
        return replace(reduction, args=tuple(args), along=reduction.along | self.row, name=None)


def _linear_arguments(node: Node) -> list[int]:
    """The positions of those in which it is linear. `where(c, x, 0)` is linear in x."""
    if node.op == "where":
        _, chosen, otherwise = node.args
        return [k for k, other in ((1, otherwise), (2, chosen)) if other.op == "const" and not other.value]
    if node.op in PRODUCTS:
        return [0, 1]
    return [0] if node.op in QUOTIENTS else []


def _masks_of(scores: Node) -> list[Gate]:
    """Where one of these is shut, the score is -inf."""
    if scores.op == "where":
        condition, *sides = scores.args
        for when, (kept, other) in ((True, sides), (False, sides[::-1])):
            if other.op == "const" and other.value == -math.inf:
                return [Gate(condition, when), *_masks_of(kept)]
    return []


def _unless_overflowed(total: Node, shrunk: Node) -> Node:
    plain = replace(total, name="plain_total")
    is_in_range = call("lt", call("abs", plain), const(math.inf, total), name="is_in_range")
    is_in_range = replace(is_in_range, remark=_WHY_SHRUNK)
    restored = call("mul", replace(shrunk, name=None), const(1 / _SHRINK, total))
    return call("where", is_in_range, plain, restored, name=total.name, line=total.line)
