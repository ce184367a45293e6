"""Kernels of sgl-kernel-npu, and calls to compare them on."""
# ruff: noqa: C408  (these dicts are the keywords of a call)

from types import SimpleNamespace

import torch
from kernels import Kernels, between, ints, normal

KERNELS = Kernels()
INDEXER, STATES = "indexer/flash_block_score_decode.py", "mamba/mamba_state_update_triton.py"


@KERNELS.replacing("activation/swiglu_oai.py", "swiglu_oai_triton")
def swiglu_oai():
    yield dict(hidden_states=normal(19, 64) * 5, dim=64, gemm1_alpha=1.702, gemm1_clamp_limit=7.0)


@KERNELS.replacing("moe/mul_add.py", "mul_add")
def mul_add():
    yield dict(routed_input=normal(7, 50), shared_input=normal(7, 50), scaling_factor=2.5)


@KERNELS.replacing("moe/zero_experts_compute_identity.py", "zero_experts_compute_identity_triton")
def zero_experts_identity():
    experts = torch.cat([between(0, 12, 5, 4), between(8, 12, 1, 4)])
    call = dict(expert_indices=experts, expert_scales=torch.rand(6, 4), hidden_states=normal(6, 50))
    yield dict(call, num_experts=8, zero_expert_type="identity", identity_mask_value=-1)


@KERNELS.replacing("norm/fused_rope_qk_mqa.py", "fused_rope_qk_mqa")
def rope_qk_mqa():
    call = dict(query=normal(3, 4, 32), key=normal(3, 2, 32))
    yield dict(call, cos_sin=normal(3, 16), rotary_dim=16, is_neox_style=True)
    yield dict(call, cos_sin=normal(3, 32), rotary_dim=32, is_neox_style=False)


def launch_rope_of_halves(rope, query, key, cos_sin):
    return rope(query, key, cos_sin, rotary_dim=cos_sin.shape[1], is_neox_style=True)


@KERNELS.replacing("norm/fused_rope_qk_mqa.py", "fused_rope_qk_mqa", launch_rope_of_halves)
def rope_qk_halves():
    for width in (16, 32):
        yield dict(query=normal(3, 4, 32), key=normal(3, 2, 32), cos_sin=normal(3, width))


def launch_split_qk(split, projection, q_weight, k_weight, q_bias, eps):
    norms = SimpleNamespace(weight=q_weight, bias=q_bias), SimpleNamespace(weight=k_weight)
    rope_width = projection.shape[1] - len(q_weight) - len(k_weight)
    return split(projection, *norms, len(q_weight), len(k_weight), rope_width, eps)


@KERNELS.replacing("norm/fused_split_qk_norm.py", "fused_split_qk_norm", launch_split_qk)
def split_qk_norm():
    yield dict(
        projection=normal(3, 104), q_weight=normal(64), k_weight=normal(32), q_bias=normal(64), eps=0.01
    )


@KERNELS.replacing("norm/l1_norm.py", "l1_norm")
def l1_norm():
    yield dict(input=torch.rand(7, 32))


@KERNELS.replacing("norm/add_rmsnorm_bias.py", "add_gemma_rms_norm")
def add_gemma_rms_norm():
    yield dict(hidden_state=normal(7, 32), weight=normal(32), residual=normal(7, 32), variance_epsilon=0.01)


@KERNELS.replacing("sample/argmax_softmax_prob.py", "argmax_softmax_prob_fused")
def argmax_softmax_prob():
    yield dict(logits=normal(5, 70).round())


@KERNELS.replacing("kimi_k3/attn_residual.py", "mix_fused")
def attn_residual_mix():
    call = dict(prefix_sum=normal(5, 32), bank=normal(5, 4, 32), combined_weight=normal(32) / 4)
    yield from (dict(call, num_valid_blocks=count, variance_epsilon=0.01) for count in (0, 3))


@KERNELS.replacing(STATES, "move_intermediate_cache")
def move_intermediate_cache():
    yield dict(
        ssm_states=normal(2, 5, 3, 4, 6),
        intermediate_state_cache=normal(2, 4, 3, 3, 4, 6),
        dst_indices_tensor=ints(4, 0, 2),
        src_indices_tensor=ints(1, 3, 0),
        last_steps_tensor=ints(2, -1, 0),
    )


@KERNELS.replacing(STATES, "conv_state_rollback")
def conv_state_rollback():
    yield dict(
        conv_states=normal(2, 5, 6, 8),
        state_indices=ints(4, 0, 2, 1),
        step_indices=ints(0, -1, 3, 2),
        draft_token_num=4,
    )


@KERNELS.replacing("mem_cache/kv_cache_store.py", "store_kv_cache_prefix_valid_npu_triton")
def store_kv_prefix():
    caches = dict(
        dst_k=normal(20, 2, 12), dst_v=normal(20, 2, 8), src_k=normal(12, 2, 12), src_v=normal(12, 2, 8)
    )
    yield dict(caches, loc_2d=torch.randperm(20)[:12].view(3, 4), commit_lens=ints(4, 0, 2))


def launch_alloc(kernel, pre_lens, seq_lens, last_loc, free_pages, page_size, tokens):
    slots = torch.empty(tokens, dtype=torch.int32)
    kernel[(len(pre_lens),)](pre_lens, seq_lens, last_loc, free_pages, slots, 4, page_size, 32, BLOCK_SIZE=16)
    return slots


@KERNELS.replacing("mem_cache/allocator.py", "alloc_extend_kernel", launch_alloc)
def alloc_extend():
    lengths = dict(pre_lens=ints(5, 0, 8, 1), seq_lens=ints(19, 3, 16, 2), last_loc=ints(40, -1, 87, 12))
    yield dict(lengths, free_pages=torch.randperm(9, dtype=torch.int32) + 30, page_size=4, tokens=26)


@KERNELS.replacing(INDEXER, "append_local_block_to_topk_idx")
def append_local_block():
    yield dict(topk_idx=between(-1, 7, 2, 5, 3), seq_lens=ints(0, 4, 5, 17, 90), block_size=4, num_blocks=6)


def launch_sanitize(kernel, chosen, seq_lens, block_size):
    counts = torch.empty(chosen.shape[:2], dtype=torch.int32)
    kernel[tuple(counts.shape)](
        chosen, counts, seq_lens, *chosen.stride(), *counts.stride(), block_size, chosen.shape[2]
    )
    return counts


@KERNELS.replacing(INDEXER, "_native_sanitize_topk_kernel", launch_sanitize)
def sanitize_topk():
    yield dict(chosen=between(-1, 7, 2, 3, 4), seq_lens=ints(0, 9, 16), block_size=4)


@KERNELS.replacing("fla/utils.py", "fused_qkvzba_split_reshape_cat_contiguous")
def qkvzba_split_contiguous():
    yield dict(
        mixed_qkvz=normal(7, 160), mixed_ba=normal(7, 8), num_heads_qk=2, num_heads_v=4, head_qk=8, head_v=16
    )


def halves(*shape):
    return normal(*shape).bfloat16()


def pages():
    """The calls below have 16 heads for each key head, since the interpreter takes no smaller `tl.dot`."""
    return torch.randperm(6, dtype=torch.int32).view(2, 3)


@KERNELS.replacing("attention/decode_attention.py", "decode_gqa")
def decode_gqa():
    caches = dict(k_buffer=halves(6, 16, 2, 32), v_buffer=halves(6, 16, 2, 16), block_table=pages())
    call = dict(caches, q=halves(2, 32, 32), att_out=halves(2, 32, 16), kv_seq_lens=ints(37, 5))
    yield dict(call, sm_scale=0.3, page_size=16)


@KERNELS.replacing("attention/decode_attention.py", "decode_mla")
def decode_mla():
    caches = dict(k_nope_buffer=halves(6, 16, 1, 32), k_rope_buffer=halves(6, 16, 1, 16), block_table=pages())
    call = dict(caches, q=halves(2, 16, 48), att_out=halves(2, 16, 32), kv_seq_lens=ints(37, 5))
    yield dict(call, sm_scale=0.3, page_size=16)


@KERNELS.replacing("attention/sinks_attention.py", "attention_sinks_triton")
def sinks_attention():
    caches = dict(k_cache=halves(6, 16, 2, 16), v_cache=halves(6, 16, 2, 16), block_tables=pages())
    call = dict(caches, query=halves(2, 512), sinks=halves(32) + 2, context_lens=ints(37, 5), scale=0.3)
    yield from (dict(call, sliding_window_size=window, q_head_num=32, k_head_num=2) for window in (-1, 9))
