"""The generated launcher, called with torch tensors."""

from unittest.mock import patch

import pytest

torch = pytest.importorskip("torch")


def launched(module):
    """Records the tensors of each launch."""
    calls, program = [], module._launch.program

    def recording(form, body):
        return lambda *tensors: (calls.append(tensors), program(form, body)(*tensors))

    module._launch = module._launch._replace(program=recording)
    return calls


def test_cpu_tensors_are_refused_outside_the_verifier(generate):
    with pytest.raises(ValueError, match="needs an NPU"):
        generate("neg").neg(torch.ones(3))


def test_bad_calls_raise_before_any_launch(generate, verifier):
    module = generate("add")
    calls, x = launched(module), torch.ones(4)
    for error, message, args, keywords in [
        (ValueError, "shape", (x, torch.ones(3)), {}),
        (TypeError, "promoted", (x, x.half()), {}),
        (TypeError, "no PyPTO program for int64", (x.long(), x.long()), {}),
        (ValueError, "one device", (x, x.to("meta")), {}),
        (ValueError, "overlaps", (x[:3], x[:3]), {"out": x[1:]}),
        (RuntimeError, "no gradient", (x, x.clone().requires_grad_()), {}),
    ]:
        with pytest.raises(error, match=message):
            module.add(*args, **keywords)
    assert not calls


@pytest.mark.parametrize("name", ["rope", "rope_interleaved"])
def test_halves_and_pairs_take_one_launch_and_no_copy(generate, verifier, name):
    module = generate(name)
    calls, x, cos, sin = (
        launched(module),
        torch.randn(2, 3, 5, 16),
        torch.randn(2, 1, 5, 16),
        torch.randn(2, 1, 5, 16),
    )
    y = getattr(module, name)(x, cos, sin)
    (tensors,) = calls
    assert {tensor.data_ptr() for tensor in tensors} == {tensor.data_ptr() for tensor in (x, cos, sin, y)}
    assert getattr(module, name)(x, cos, sin, out=x) is x
    assert torch.equal(x, y)


def test_a_strided_output_keeps_its_neighbours(generate, verifier):
    x, around = torch.randn(5, 7), torch.zeros(7, 11)
    generate("neg").neg(x, out=around[:, 1::2].T)
    assert torch.equal(around[:, 1::2].T, -x)
    assert not around[:, ::2].any()


def test_more_than_four_axes(generate, verifier):
    a, b = torch.randn(2, 1, 4, 1, 6, 1), torch.randn(1, 3, 1, 5, 1, 7)
    assert torch.equal(generate("mul").mul(a, b), a * b)


def test_a_reduced_axis_that_no_tensor_spans(generate, verifier):
    assert generate("sum").sum(torch.tensor([[1.0], [2.0]]).expand(2, 45), 1).tolist() == [45, 90]


def test_a_view_of_several_tiles_some_of_them_empty(generate, verifier):
    spec = "name: f\ninputs: {x: 'float32[N, H]'}\noutputs: {y: 'float32[N, H]'}\n"
    spec += "semantics: y = x - amax(x, H)\n"
    x = -torch.rand(19, 70)
    y = generate(spec + "tiling: {pypto: {view: [16, 128], tile: [4, 32]}}").f(x)
    assert torch.equal(y, x - x.amax(1, keepdim=True))


@pytest.mark.parametrize(("shape", "is_native"), [((72, 71), True), ((3, 71, 5), False)])
def test_prelu_takes_the_instruction_where_the_layout_allows(generate, verifier, shape, is_native):
    from opreg_pypto.cpu import pypto

    # The program is recorded in another process, so the instruction shows by its result.
    with patch.object(pypto, "prelu", lambda x, _: x * 0.0):
        assert generate("prelu").prelu(torch.ones(shape), torch.ones(71)).any() != is_native


def test_the_specs_names_may_be_those_of_the_generated_code(generate, verifier):
    inputs = "inputs: {tile: float32, form: float32, pypto: float32, body: float32, int: float32}"
    spec = (
        f"name: tiles\n{inputs}\noutputs: {{row: float32}}\nsemantics: row = tile + form * pypto - body / int"
    )
    assert generate(spec).tiles_(*torch.tensor([1.0, 2, 3, 4, 8])).item() == 6.5
