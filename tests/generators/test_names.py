"""A spec may use any name that generated Python uses for itself.

The names come from the backend's own output, so the test follows the templates as they change.
"""

import ast
import builtins
import re
from itertools import pairwise

import numpy as np
import pytest

from opreg import SpecError
from opreg.backend import get_backend
from opreg.emit.cached import cached_output
from opreg.emit.generate import render
from opreg.op import loads
from opreg.spec.model import NAME_PATTERN

X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)
# Triton's interpreter has globals with the first two names, and PyTorch parses the rest in a schema.
UNSEEN = ["triton", "interpreter_builder", "Tensor", "Scalar", "int", "float", "name", "default"]
AT_ONCE = 16


def spec(name="probe", inputs=("x",), attrs=("a",), steps=("v",), outputs=("y",), axis="H"):
    """Output k is `k + v + amax(v)`, where v adds up the inputs and attributes, each with its own weight."""
    terms = " + ".join(f"{k} * {term}" for k, term in enumerate((*inputs, *attrs), 1))
    lines = [f"{steps[0]} = {terms}", *(f"{new} = {old} + {old}" for old, new in pairwise(steps))]
    lines += [f"{y} = {k} + {steps[-1]} + amax({steps[-1]}, {axis})" for k, y in enumerate(outputs)]
    tensor = f"float32[..., {axis}]"
    return loads(
        f"name: '{name}'\n"
        f"inputs: {dict.fromkeys(inputs, tensor)}\n"
        f"attrs: { {a: {'type': 'float'} for a in attrs} }\n"
        f"outputs: {dict.fromkeys(outputs, tensor)}\n"
        "semantics: |\n" + "".join(f"  {line}\n" for line in lines)
    )


def check(op, backend, folder, steps):
    inputs = {operand.name: X * k for k, operand in enumerate(op.signature.inputs, 1)}
    attrs = {attribute.name: float(k) for k, attribute in enumerate(op.signature.attrs, 1)}
    outputs = {operand.name: np.full_like(X, np.nan) for operand in op.signature.outputs}
    backend.run(op, folder, inputs, attrs, outputs)
    v = sum(k * term for k, term in enumerate((*inputs.values(), *attrs.values()), 1)) * 2 ** (steps - 1)
    for k, output in enumerate(outputs.values()):
        np.testing.assert_allclose(output, k + v + v.max(-1, keepdims=True), rtol=1e-6)


def names_in_output(backend):
    """Every name in an op's module, and those of them that are global."""
    (text,) = [f.text for f in render([spec()], [backend]).files if f.path == f"{backend.folder}/probe.py"]
    module = ast.parse(text)
    used = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    used |= {node.arg for node in ast.walk(module) if isinstance(node, ast.arg | ast.keyword) and node.arg}
    shared = used & set(dir(builtins))
    for statement in module.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            shared |= {alias.asname or alias.name for alias in statement.names}
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            shared.add(statement.name)
        elif isinstance(statement, ast.Assign):
            shared |= {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return [
        sorted({name for name in (*names, *UNSEEN) if re.fullmatch(NAME_PATTERN, name)} - set("xavyH"))
        for names in (used | shared, shared)
    ]


def is_valid(**roles):
    try:
        spec(**roles)
    except SpecError:  # which says what to call it instead
        return False
    return True


@pytest.mark.parametrize("backend_name", ["numpy", "triton", "pypto"])
def test_a_spec_may_use_the_names_of_generated_code(backend_name):
    if backend_name == "pypto":
        pytest.importorskip("pypto")
    backend = get_backend(backend_name)
    every, shared = names_in_output(backend)
    trials = [{"name": name} for name in shared if is_valid(name=name)]
    for role, usual in {"inputs": "x", "attrs": "a", "steps": "v", "outputs": "y"}.items():
        # The usual name stays, so that names derived from it, such as `x_ptr`, are in use.
        names = [name for name in every if is_valid(**{role: (usual, name)})]
        assert len(names) > len(every) / 2
        for start in range(0, len(names), AT_ONCE):
            trials.append({"name": f"{role}{start}", role: (usual, *names[start : start + AT_ONCE])})
    trials += [{"name": f"axis{k}", "axis": name} for k, name in enumerate(shared) if is_valid(axis=name)]

    ops, faults = [spec(**trial) for trial in trials], []
    # Ops whose names differ only in case cannot share a folder.
    together = {op.name.lower(): op for op in ops}.values()
    shared_folder = cached_output(together, backend)
    for trial, op in zip(trials, ops, strict=True):
        folder = shared_folder if op in together else cached_output([op], backend)
        try:
            check(op, backend, folder, len(trial.get("steps", "v")))
        except Exception as error:
            faults.append(f"{trial}: {type(error).__name__}: {str(error)[:300]}")
    assert not faults, "\n".join(faults)
