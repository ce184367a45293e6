"""What is particular to PyPTO in indexing and products. tests/language has their values."""

import math

import pytest

import opreg
from opreg.testing import derive_cases
from opreg_pypto.export import export
from opreg_pypto.kernels import programs_of
from opreg_pypto.source import program_source
from opreg_pypto.tiler import tiler_for

torch = pytest.importorskip("torch")


def test_a_cache_is_never_copied(generate, verifier, launched):
    module = generate("store_kv_cache")
    calls, new, slots = launched(module), torch.randn(2, 3, 4), torch.tensor([4, -1])
    both = torch.zeros(5, 2, 3, 4)  # each slot's key, and then its value
    module.store_kv_cache(new, -new, both[:, 0], both[:, 1], slots)
    assert {both[:, 0].data_ptr(), both[:, 1].data_ptr()} <= {tensor.data_ptr() for tensor in calls[-1]}
    assert torch.equal(both[4], torch.stack([new[0], -new[0]])) and not both[:4].any()

    calls.clear()
    with pytest.raises(ValueError, match="would have to copy `key_cache`"):
        module.store_kv_cache(new, new, torch.zeros(5, 3, 8)[..., ::2], torch.zeros(5, 3, 4), slots)
    assert not calls


def test_one_half_of_a_table_is_not_copied(generate, verifier, launched):
    module = generate(
        "name: a\ninputs: {t: 'float32[P, (2, R)]', i: 'int32[N]'}\noutputs: {y: 'float32[N, R]'}\n"
        "semantics: low, high = unbind(t[i]); y = low - high"
    )
    calls, table, ids = launched(module), torch.randn(6, 10), torch.tensor([5, 0], dtype=torch.int32)
    assert torch.equal(module.a(table, ids), table[ids, :5] - table[ids, 5:])
    assert {table.data_ptr(), table[:, 5:].data_ptr()} <= {tensor.data_ptr() for tensor in calls[0]}


def test_a_gather_may_take_several_tiles_and_end_in_a_tail(generate, verifier):
    module = generate(
        "name: a\ninputs: {t: 'float32[P, D]', i: 'int32[N]'}\noutputs: {y: 'float32[N, D]'}\n"
        "semantics: y = t[i] * 2\ntiling: {pypto: {view: [4, 128], tile: [2, 32]}}"
    )
    table, ids = torch.randn(4, 33), torch.tensor([3, 0, 3], dtype=torch.int32)
    assert torch.equal(module.a(table, ids), table[ids] * 2)


def test_int64_is_clamped_exactly_between_int32_limits(generate, verifier):
    module = generate(
        "name: a\ninputs: {x: 'int64[N]'}\noutputs: {y: int32}\n"
        "semantics: y = cast(clamp(x, -2147483647, 2147483646), int32)"
    )
    x = torch.tensor(
        [sign * 2**bit + step for bit in (0, 24, 31, 32, 62) for sign in (1, -1) for step in (-2, 0, 1)]
    )
    assert torch.equal(module.a(x), x.clamp(-2147483647, 2147483646).int())


def test_int64_is_compared_exactly_with_int32(generate, verifier):
    module = generate(
        "name: a\ninputs: {x: 'int64[N]', y: 'int32[N]'}\noutputs: {eq: bool, lt: bool, le: bool}\n"
        "semantics: z = cast(y, int64); eq = x == z; lt = x < z; le = x <= z"
    )
    small = [0, -1, 2**24 + 1, 2**31 - 1, -(2**31), -100]
    pairs = [(y + step, y) for y in small for step in (0, 1, -1, 2**32, -(2**32), 2**62)]
    x, y = torch.tensor(pairs).T.contiguous()
    for got, wanted in zip(module.a(x, y.int()), (x == y, x < y, x <= y), strict=True):
        assert torch.equal(got, wanted)


def test_keys_past_the_diagonal_are_not_read(generate, verifier):
    attention = generate("causal_attention").causal_attention
    q, k, v = torch.randn(3, 1, 1, 130, 8).half()
    v[..., 128:, :] = math.nan
    y = attention(q, k, v, 0.5)[..., :128, :]
    first = (each[..., :128, :].float() for each in (q, k, v))
    wanted = torch.nn.functional.scaled_dot_product_attention(*first, is_causal=True, scale=0.5)
    torch.testing.assert_close(y.float(), wanted, atol=3e-3, rtol=3e-3)


def test_the_sum_of_both_operands_must_fit_l1(verifier):
    from opreg_pypto.cpu import pypto
    from opreg_pypto.isolation import PyptoError

    @pypto.frontend.jit
    def product(a: pypto.Tensor([pypto.DYNAMIC, 2048]), y: pypto.Tensor([pypto.DYNAMIC, 128])):
        pypto.set_cube_tile_shapes([128, 128], [128, 2048], [128, 128])
        rows = pypto.view(a, [128, 2048], [0, 0])
        pypto.assemble(pypto.matmul(rows, rows, pypto.DT_FP32, b_trans=True), [0, 0], y)

    with pytest.raises(PyptoError, match="need 1048576 bytes of L1, which has 524288"):
        product(torch.zeros(128, 2048).half(), torch.zeros(128, 128))


def test_an_operand_too_wide_for_the_cube_unit_is_refused(generate, verifier):
    with pytest.raises(ValueError, match="65536 columns for the cube unit, and PyPTO takes at most 65535"):
        generate("bmm").bmm(torch.zeros(1, 1, 65536), torch.zeros(1, 65536, 1))


def test_no_case_is_derived_past_the_cubes_limit():
    op = opreg.load("int4_weight_matmul_backward_scale")
    cases = derive_cases(op, tiler=tiler_for(op, programs_of(op, tuple(op.variants))))
    assert max(case.shapes["x"][-1] for case in cases) <= 65535


def test_a_row_is_reduced_before_its_elements_are_scattered(generate, verifier):
    module = generate(
        "name: a\ninputs: {x: 'float32[N, L]', i: 'int32[N, L]', base: 'float32[N, S]'}\n"
        "outputs: {y: 'float32[N, S]', top: 'float32[N]'}\n"
        "semantics: top = amax(x, L); y = scatter(base, S, i, x - top)"
    )
    x, base, i = torch.randn(2, 3), torch.randn(2, 5), torch.tensor([[4, 0, 2], [1, 3, 0]])
    y, top = module.a(x, i.int(), base)
    assert torch.equal(top, x.amax(1)) and torch.equal(y, base.scatter(1, i, x - top[:, None]))


@pytest.mark.parametrize(("name", "reads"), [("logsumexp", 1), ("softmax", 2), ("sum", 1)])
def test_a_long_row_is_read_as_seldom_as_it_can_be(name, reads):
    op = opreg.load(name)
    for programs in programs_of(op, (op.variant("float16"),)):
        stages = [*programs.split, *filter(None, [programs.combine])]
        assert sum(op.signature.inputs[0].name in kernel.tensors for kernel in stages) == reads


def test_only_a_kernel_that_gathers_gives_each_trip_its_own_workspace(generate):
    module = generate("index_select")
    kernel = module.index_select_float_int32_kernel
    assert kernel._runtime_options["stitch_function_max_num"] == 48
    assert "stitch_function_max_num" not in generate("exp").exp_kernel._runtime_options


@pytest.mark.parametrize(
    ("name", "is_refused"), [("store_kv_cache", True), ("causal_attention", True), ("embedding", False)]
)
def test_a_program_whose_loops_read_values_is_kept_out_of_npu_graphs(name, is_refused):
    op = opreg.load(name)
    assert ("reads_values=True" in program_source(op, op.variants[:1])) == is_refused


def test_so_is_its_export():
    op = opreg.load("store_kv_cache")
    assert export(op, op.variants[:1])["store_kv_cache.py"].count("_refuse_capture(") == 2
