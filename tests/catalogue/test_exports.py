"""Every op of the catalogue can be exported. The quick tier takes a few that have odd signatures."""

import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

import opreg
from opreg.backend import get_backend
from opreg.board import chip
from opreg.cli.export import export
from opreg.op import with_derived
from opreg.spec.catalogue import Catalogue
from opreg.testing import tier

NAMES = ["causal_conv1d", "mul_backward_other", "nll_loss_sum_backward", "scatter"]
if tier() == "full":
    NAMES = [op.name for op in with_derived(map(opreg.load, Catalogue().built_in))]


@pytest.fixture
def exported_test(name, tmp_path, monkeypatch):
    """Gives the globals of the test file."""
    monkeypatch.setenv("TEST_DEVICE", "cpu")
    monkeypatch.syspath_prepend(tmp_path)

    def scope_of(backend):
        export(name, backend, tmp_path)
        return runpy.run_path(str(tmp_path / f"test_{name}.py"))

    yield scope_of
    sys.modules.pop(name, None)


@pytest.mark.parametrize("name", NAMES)
def test_a_backend_exports_each_op_that_it_has(name, backend, tmp_path):
    if not get_backend(backend).variants(opreg.load(name)):
        pytest.skip(f"{backend} does not have {name}")
    export(name, backend, tmp_path)
    assert any(name in path.name for path in tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_the_golden_passes_its_exported_test(name, exported_test):
    scope = exported_test("numpy")
    assert scope["CASES"]
    for case in scope["CASES"]:
        scope[f"test_{name}"](case)


def launches_of(name, scope):
    """By kernel, the different launches that a test's cases make. No kernel runs."""
    import torch
    from triton.runtime.jit import JITFunction, mangle_type

    found = {}

    def record(kernel, *args, multibuffer=True, **_):
        launch = SimpleNamespace(kernel=kernel, signature={}, constexprs={}, double_buffered=multibuffer)
        for parameter, value in zip(kernel.params, args, strict=True):
            is_one = isinstance(value, int) and value == 1 and not parameter.do_not_specialize
            if parameter.is_constexpr or value is None or is_one:
                launch.constexprs[parameter.name] = value
            else:
                launch.signature[parameter.name] = mangle_type(value)
        found.setdefault(kernel.__name__, {})[str(launch)] = launch

    with mock.patch.object(JITFunction, "run", record):
        for case in scope["CASES"].values():
            given = {key: each for key, each in case.inputs.items() if each.default is None}
            tensors = {key: torch.zeros(x.shape, dtype=getattr(torch, x.dtype)) for key, x in given.items()}
            dtypes = {key: getattr(torch, value) for key, value in case.attrs.items() if key == "dtype"}
            scope[name](**tensors, **case.attrs | dtypes)
    return [list(launches.values()) for launches in found.values()]


@pytest.mark.parametrize("name", NAMES)
def test_the_910bs_compiler_takes_what_an_export_launches(name, exported_test):
    pytest.importorskip("triton.backends.ascend")
    from opreg_triton.ascend.answers import Question
    from opreg_triton.ascend.compiler import Target
    from opreg_triton.ascend.compilers import release

    by_kernel = launches_of(name, exported_test("triton"))
    assert by_kernel
    for launches in by_kernel:
        # Triton makes a constant of an extent of 1.
        smallest, *others = sorted(launches, key=lambda launch: -len(launch.constexprs))
        for launch in [smallest, *others[-2:]]:
            target = Target(chip(), double_buffered=launch.double_buffered)
            answer, _ = Question(launch, target).best_answer(release("1.2.0"))
            assert answer.ok, (launch, answer.error)
