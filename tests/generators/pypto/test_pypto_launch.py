"""The generated launcher, called with torch tensors."""

import re
from unittest.mock import patch

import pytest

torch = pytest.importorskip("torch")


def test_cpu_tensors_are_refused_outside_the_verifier(generate):
    with pytest.raises(ValueError, match="needs an NPU"):
        generate("neg").neg(torch.ones(3))


def test_bad_calls_raise_before_any_launch(generate, verifier, launched):
    module = generate("add")
    calls, x = launched(module), torch.ones(4)
    for error, message, args, keywords in [
        (ValueError, "shape", (x, torch.ones(3)), {}),
        (TypeError, "promoted", (x, x.half()), {}),
        (TypeError, "no PyPTO program for int64", (x.long(), x.long()), {}),
        (ValueError, "one device", (x, x.to("meta")), {}),
        (ValueError, "overlaps", (x[:3], x[:3]), {"out": x[1:]}),
    ]:
        with pytest.raises(error, match=message):
            module.add(*args, **keywords)
    assert not calls


@pytest.mark.parametrize("name", ["rope", "rope_interleaved"])
def test_halves_and_pairs_take_one_launch_and_no_copy(generate, verifier, launched, name):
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
        assert generate("prelu").prelu(-torch.ones(shape), torch.ones(71)).any() != is_native


def test_prelu_keeps_a_zero_that_the_boards_instruction_multiplies(generate, verifier):
    from opreg_pypto.cpu import pypto

    with patch.object(pypto, "prelu", lambda x, _: x + 1.0):
        y = generate("prelu").prelu(torch.tensor([[0.0, -3.0]]), torch.ones(2))
    assert y.tolist() == [[0.0, -2.0]]


def test_a_second_board_in_one_process_is_refused(generate):
    keep_to_one_board = generate("neg")._launch._keep_to_one_board
    keep_to_one_board("npu:1")
    keep_to_one_board("npu:1")
    with pytest.raises(ValueError, match="on npu:0, but PyPTO serves one NPU in a process, and has npu:1"):
        keep_to_one_board("npu:0")


def test_the_specs_names_may_be_those_of_the_generated_code(generate, verifier):
    names = ["tile", "view", "pypto", "valid", "int", "offsets", "tile_tensor", "func"]
    inputs = ", ".join(f"{name}: 'float32[math, h]'" for name in names)
    spec = f"name: tiles\ninputs: {{{inputs}}}\nattrs: {{n_shares: {{type: float}}}}\n"
    spec += "outputs: {functions: 'float32[math, h]'}\nsemantics: |\n"
    spec += f"  view_h = {' + '.join(names)}\n  functions = tanh(view_h * n_shares) - amin(view_h, h)\n"
    spec += "tiling: {pypto: {tile: [2, 32]}}"
    x = torch.rand(3, 40)
    y = generate(spec).tiles_(*[x] * len(names), 0.5)
    torch.testing.assert_close(y, torch.tanh(4 * x) - 8 * x.amin(1, keepdim=True))


def test_an_empty_row_beside_a_full_size_output(generate, verifier):
    spec = "name: f\ninputs: {x: 'float32[N, H]', b: 'float32[N]'}\n"
    spec += "outputs: {y: 'float32[N, H]', s: 'float32[N]'}\nsemantics: |\n  s = sum(x, H) + b\n  y = x / s\n"
    for name, bound in (("f", ""), ("g", "axes: {H: {max: 64}}")):
        function = getattr(generate(spec.replace("name: f", f"name: {name}") + bound), name)
        y, s = function(torch.empty(3, 0), torch.tensor([1.0, 2, 3]))
        assert (y.shape, s.tolist()) == ((3, 0), [1, 2, 3])


@pytest.mark.parametrize(("channels", "past"), [(0, 3), (5, 0)])
def test_an_empty_tensor_is_updated_without_a_copy(generate, verifier, channels, past):
    x, weight = torch.rand(2, channels), torch.rand(channels, past + 1)
    update = generate("causal_conv1d_update").causal_conv1d_update
    y, _ = update(x, torch.empty(4, channels, past), weight, torch.tensor([3, 0]))
    torch.testing.assert_close(y, torch.nn.functional.silu(x * weight[:, -1]))


@pytest.mark.parametrize("length", [100, 40_000], ids=["held", "split"])
def test_each_output_may_be_an_input(generate, verifier, length):
    spec = "name: f\ninputs: {x: 'float32[N, H]', scale: 'float32[N]'}\n"
    spec += "outputs: {y: 'float32[N, H]', s: 'float32[N]'}\n"
    spec += "semantics: |\n  s = 0.5 * scale + 0.25 * amax(abs(x), H)\n  y = x / s\n"
    x, scale = torch.randn(2, length), torch.rand(2)
    s = 0.5 * scale + 0.25 * x.abs().amax(1)
    y = x / s[:, None]
    generate(spec).f(x, scale, out=(x, scale))
    assert torch.equal(scale, s)
    assert torch.equal(x, y)


def test_a_number_is_not_rounded_to_the_tensors_dtype(generate, verifier):
    x = torch.tensor([0.0, 2**-10, -0.5], dtype=torch.float16)
    assert generate("mul").mul(x, 65536.0).tolist() == [0, 64, -32768]


def test_a_function_is_a_torch_op(generate, verifier):
    from torch.fx.experimental.proxy_tensor import make_fx

    spec = "name: pypto_twice\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = x + x"
    twice = generate(spec).pypto_twice
    traced, x = make_fx(lambda x: twice(x))(torch.ones(5)), torch.randn(5)
    assert torch.equal(traced(x), 2 * x)
    assert torch.equal(torch.ops.opreg.pypto_twice(x), 2 * x)


@pytest.mark.parametrize("name", ["softmax", "prelu"])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_the_channels_of_an_image_take_no_copy(generate, verifier, launched, name, memory_format):
    module = generate(name)
    calls, x = launched(module), torch.randn(2, 3, 4, 5).contiguous(memory_format=memory_format)
    weight = torch.rand(3)
    y = module.softmax(x, 1) if name == "softmax" else module.prelu(x, weight)
    (tensors,) = calls
    assert (tensors[0].data_ptr(), tensors[-1].data_ptr()) == (x.data_ptr(), y.data_ptr())
    torch.testing.assert_close(y, x.softmax(1) if name == "softmax" else torch.prelu(x, weight))


@pytest.mark.parametrize(
    ("inputs", "output", "formula", "shapes", "wanted"),
    [
        # More groups than PyPTO has axes.
        ("A, B, C, D, E; A, C, E", "A, B, C, D, E", "a * b", [(2, 3, 4, 5, 6), (2, 4, 6)],
         lambda a, b: a * b[:, None, :, None]),
        # Parts first, and parts alone.
        ("2, N, H; 2", "2, N, H", "a * b", [(2, 3, 5), (2,)], lambda a, b: a * b[:, None, None]),
        # Parts that have one value a row.
        ("N, H; N", "N, 2", "stack(sum(a, H), b)", [(3, 5), (3,)],
         lambda a, b: torch.stack([a.sum(1), b], 1)),
        # A named axis that is reduced in the middle.
        ("N, C, ...; N, C", "N, C, ...", "a * b - amax(a, C)", [(2, 3, 4, 5), (2, 3)],
         lambda a, b: a * b[..., None, None] - a.amax(1, keepdim=True)),
        # Every input may broadcast along the row, and the output does not have it.
        ("N, H|1; N|1, H", "N", "sum(a * b, H)", [(3, 1), (1, 5)], lambda a, b: (a * b).sum(1)),
    ],
)  # fmt: skip
def test_layouts_that_the_catalogue_lacks(generate, verifier, inputs, output, formula, shapes, wanted):
    a, b = inputs.split("; ")
    spec = f"name: f\ninputs: {{a: 'float32[{a}]', b: 'float32[{b}]'}}\noutputs: {{y: 'float32[{output}]'}}\n"
    tensors = list(map(torch.randn, shapes))
    torch.testing.assert_close(generate(f"{spec}semantics: y = {formula}").f(*tensors), wanted(*tensors))


def test_the_generated_tests_of_an_op_with_steps_meet_each_kernel(generate, request):
    spec = "name: f\ninputs: {x: 'float32[R, C]'}\noutputs: {y: 'float32[R, C]'}\n"
    spec += "semantics: y = x - amax(x, C) - amin(x, R)"
    tests = generate(spec, "tests.test_{}")
    (trials,) = (mark.args[1] for mark in tests.test_f.pytestmark)
    first = [each.values[0] for each in trials if each.values[0].codegen]
    for trial in first:
        tests.test_f(trial._replace(codegen=False), request)
    kernels = {name for name in vars(generate(spec)) if name.startswith("f_")}
    assert {name for trial in first for name in re.split(r" \+ | then ", trial.case.program)} == kernels


def test_tensors_without_axes_keep_their_dtype(generate, verifier):
    spec = "name: f\ninputs: {x: 'float16[]'}\noutputs: {y: 'float16[]'}\nsemantics: y = x * 3"
    assert generate(spec).f(torch.tensor(1.5, dtype=torch.float16)).item() == 4.5


def test_a_word_chooses_the_kernel_on_every_route(generate, verifier):
    from torch.fx.experimental.proxy_tensor import make_fx

    spec = "name: pypto_word\ninputs: {x: float32}\noutputs: {y: float32}\n"
    spec += "attrs: {how: {choices: [plain, centred], default: plain}}\n"
    spec += "semantics: y = x - amax(x) if how == 'centred' else -x"
    function, x = generate(spec).pypto_word, torch.randn(3, 5)
    assert torch.equal(torch.ops.opreg.pypto_word(x), -x)
    assert torch.equal(make_fx(lambda x: function(x, "centred"))(x)(x), x - x.max())


def test_the_cube_unit_finds_memory_under_a_whole_view(generate, verifier, launched):
    module = generate("linear")
    calls, x, weight = launched(module), torch.randn(3, 40), torch.randn(129, 40)[:128]
    torch.testing.assert_close(module.linear(x, weight), x @ weight.T)
    ((rows, columns, *_),) = calls
    assert rows.untyped_storage().nbytes() == (127 * 40 + 64) * 4
    assert columns.data_ptr() == weight.data_ptr()
