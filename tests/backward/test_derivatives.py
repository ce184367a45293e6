"""Each function's derivative is PyTorch's at its kinks, and a wrong one does not pass the generated tests."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import opreg
from opreg.functions import FUNCTIONS
from opreg.op import loads
from opreg.spec.catalogue import Catalogue
from opreg.testing import check_autograd, derive_cases, gradient_cases, tier
from opreg.testing.gradients import gradient_bounds
from opreg.testing.oracle import run_autograd

KINKS = np.array([-np.inf, -30, -3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 20, 30, np.inf], np.float32)
# PyTorch's slope of the first cancels there, and that of the second is NaN.
BETTER_THAN_PYTORCH = {"expm1": [-30], "softsign": [-np.inf, np.inf]}
NO_OP = ("detach", "floor_divide")  # PyTorch has no gradient of the second
NAMES = [name for name, function in FUNCTIONS.items() if function.derivatives and name not in NO_OP]
# Each is a way to be nearly right.
FAULTS = {
    "off by a thousandth": (r"\bgrad\b", "(grad * 1.001)"),
    "the other sign": (r"\bgrad\b", "(-grad)"),
    "the other side of a kink": (r"<=|>=|<|>", lambda found: found[0][0] + "=" * (len(found[0]) == 1)),
    "a tie that is not shared": (r"grad / (2|ties)\b", "grad"),
    "a minus for a plus": (r" \+ ", " - "),
    "a plus for a minus": (r" - ", " + "),
}
# These change nothing, or only the gradient of an attribute.
HARMLESS = {("softplus", "the other side of a kink")}


def op_of(name):
    """The catalogue's op of this name, with every gradient."""
    path = Catalogue().find(name)
    op = opreg.load(path)
    floats = [n for n in op.spec.inputs if any(v.tensors[n] == "float32" for v in op.variants)]
    return op if op.spec.backward else loads(f"{path.read_text()}backward: {floats}\n")


def test_each_function_of_floats_has_a_derivative_for_each_parameter():
    for name, function in FUNCTIONS.items():
        if function.real and not function.result and not name.startswith("_"):
            assert function.derivatives, name
        assert len(function.derivatives) in (0, len(function.parameters)), name


@pytest.mark.parametrize("name", NAMES)
def test_kinks_ties_and_infinities_are_pytorchs(name):
    op = op_of(name)
    if FUNCTIONS[name].reduces:
        columns = [np.array(list(itertools.product(KINKS, [-np.inf, 0, 3], [0, 3])), np.float32)]
        attrs = {"dim": -1}
    else:
        columns = [axis.ravel() for axis in np.meshgrid(*[KINKS] * len(op.spec.inputs))]
        attrs = {}
    dtypes = next(variant for variant in op.variants if variant.dtype == "float32").tensors
    inputs = {n: column.astype(dtypes[n]) for n, column in zip(op.spec.inputs, columns, strict=True)}
    is_reduced = op.signature.outputs[0].reduced
    shape = columns[0].shape[: -1 if is_reduced else None]
    grads = {"y": np.linspace(0.5, 1.5, np.prod(shape), dtype=np.float32).reshape(shape)}

    bounds = gradient_bounds(op, inputs, grads, attrs, doubles=True)
    for each, true in run_autograd(op, inputs, grads, attrs, list(bounds)).items():
        with np.errstate(over="ignore"):
            wrong = ~bounds[each].accepts(true.astype(np.float32)) & ~bounds[each].out_of_range
        wrong &= ~np.isin(columns[0], BETTER_THAN_PYTORCH.get(name, []))
        found = [
            (*(x[at] for x in columns), true[at], bounds[each].lower[at])
            for at in zip(*wrong.nonzero(), strict=True)
        ]
        assert not found, f"{each}: (inputs, PyTorch's, ours): {np.array(found[:6], float)}"


def mutants():
    for name, (fault, (pattern, wrong)) in itertools.product(NAMES, FAULTS.items()):
        function, inputs = FUNCTIONS[name], len(opreg.load(name).spec.inputs)
        for position, text in enumerate(function.derivatives[:inputs]):
            if (mutated := re.sub(pattern, wrong, text, count=1)) != text and (name, fault) not in HARMLESS:
                texts = (*function.derivatives[:position], mutated, *function.derivatives[position + 1 :])
                yield f"{name} {position}: {fault}", replace(function, derivatives=texts)


def is_caught(op):
    try:
        for case in gradient_cases(derive_cases(op, full=False)):
            check_autograd(case)
    except AssertionError:
        return True
    return False


def test_a_wrong_derivative_is_caught_by_the_quick_tier(monkeypatch):
    tried, survivors = list(mutants())[:: 1 if tier() == "full" else 12], []
    for label, mutant in tried:
        with monkeypatch.context() as patch:
            patch.setitem(FUNCTIONS, mutant.name, mutant)
            survivors += [] if is_caught(op_of(mutant.name)) else [label]
    print(f"{len(tried)} mutants")
    assert len(tried) > 10
    assert survivors == []
