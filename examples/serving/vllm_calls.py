"""Kernels of vllm-ascend, and calls to compare them on."""
# ruff: noqa: C408  (these dicts are the keywords of a call)

import torch
from kernels import Kernels, between, ints, normal

KERNELS = Kernels()
MSA = "models/minimax_m3/ops/msa_m3_triton.py"


@KERNELS.replacing("ops/triton/bincount.py", "get_token_bin_counts_and_mask_triton")
def token_bin_counts():
    yield dict(tokens=between(-1, 23, 5, 30, dtype=torch.int64), vocab_size=21)


def launch_slot_mapping(
    kernel, query_start_loc, positions, block_table, max_num_tokens, block_size, **shares
):
    slots = torch.empty(max_num_tokens, dtype=torch.int32)
    kernel[(len(query_start_loc),)](
        *(len(positions), max_num_tokens, query_start_loc, positions, block_table, block_table.stride(0)),
        *(block_size, slots, 2 * block_size, 2, shares["world_size"], shares["rank"], shares["interleave"]),
        PAD_ID=-1,
        TILE_BLOCK_SIZE=16,
        BLOCK_TABLE_WINDOW_SIZE=8,
    )
    return slots


@KERNELS.replacing("ops/triton/compute_slot_mapping.py", "_compute_slot_mapping_kernel", launch_slot_mapping)
def compute_slot_mapping():
    positions = torch.cat([torch.arange(3, 22), torch.arange(30, 35)])
    tensors = dict(
        query_start_loc=ints(0, 19, 19, 24), positions=positions, block_table=between(0, 99, 3, 12)
    )
    yield dict(tensors, max_num_tokens=29, block_size=4, world_size=1, rank=0, interleave=1)
    yield dict(tensors, max_num_tokens=29, block_size=4, world_size=3, rank=1, interleave=2)


def launch_local_metadata(kernel, query_start_loc, seq_lens, local_start, local_end):
    starts, lengths, first = (torch.zeros_like(like) for like in (query_start_loc, seq_lens, seq_lens))
    kernel[(1,)](
        query_start_loc, seq_lens, starts, lengths, local_start, local_end, len(lengths), first, 8, True
    )
    return starts, lengths, first


@KERNELS.replacing("ops/triton/dsa_cp.py", "build_local_metadata_triton", launch_local_metadata)
def build_local_metadata():
    yield dict(
        query_start_loc=ints(0, 4, 9, 9, 20, 26), seq_lens=ints(7, 5, 3, 40, 6), local_start=6, local_end=15
    )


@KERNELS.replacing("ops/triton/fused_gdn_gating.py", "fused_gdn_gating_patch")
def fused_gdn_gating():
    yield dict(A_log=normal(12), a=normal(7, 12) * 9, b=normal(7, 12), dt_bias=normal(12), beta=1.5)


@KERNELS.replacing("ops/triton/muls_add.py", "muls_add_triton")
def muls_add():
    yield dict(x=normal(5, 300), y=normal(5, 300), scale=2.5)


@KERNELS.replacing("ops/triton/activation/swiglustep.py", "swiglustep_forward_triton")
def swiglustep():
    yield dict(x=normal(2, 3, 64) * 5, limit=3.0)


@KERNELS.replacing("ops/triton/fla/l2norm.py", "l2norm_fwd")
def l2norm():
    yield dict(x=normal(2, 5, 32), eps=0.01)


@KERNELS.replacing("ops/triton/fla/utils.py", "clear_ssm_states")
def clear_ssm_states():
    yield dict(ssm_states=normal(3, 4, 9), has_initial_state=torch.tensor([True, False, True]))


def launch_ranks(kernel, logits, token_ids):
    ranks = torch.empty_like(token_ids)
    kernel[(3,)](ranks, logits, logits.stride(0), token_ids, logits.shape[1], len(logits), 2, BLOCK_SIZE=32)
    return ranks


@KERNELS.replacing("worker/v2/sample/logprob.py", "_ranks_kernel", launch_ranks)
def token_ranks():
    yield dict(logits=normal(5, 70), token_ids=between(0, 70, 5, dtype=torch.int64))


def after_another(arguments, first, second):
    """Two originals load element -1 of their counts and discard it, which the interpreter would refuse."""
    both = torch.cat([arguments[first], arguments[second]])
    return arguments | {first: both, second: both[len(arguments[first]) :]}


def launch_expand(expand, **arguments):
    return expand(
        batch_size=len(arguments["x"]), max_num_tokens=8, **after_another(arguments, "x", "cu_num_tokens")
    )


@KERNELS.replacing("ops/triton/reject_sample.py", "expand_triton", launch_expand)
def expand_batch_to_tokens():
    yield dict(
        expanded_x=between(0, 9, 11),
        x=ints(5, 7, 0, 2),
        cu_num_tokens=ints(3, 3, 8, 9),
        replace_from=0,
        replace_to=1,
    )


def launch_greedy(sample, **arguments):
    drafts = torch.diff(arguments["cu_num_draft_tokens"], prepend=ints(0)).tolist()
    arguments = after_another(arguments, "bonus_token_ids", "cu_num_draft_tokens")
    return sample(num_draft_tokens=drafts, grid=2, block_size=2, **arguments)


@KERNELS.replacing("ops/triton/reject_sample.py", "rejection_greedy_sample_with_triton", launch_greedy)
def rejection_greedy_sample():
    call = dict(
        output_token_ids=torch.full((4, 4), -1, dtype=torch.int32),
        cu_num_draft_tokens=ints(3, 3, 6, 8),
        draft_token_ids=ints(1, 2, 3, 4, 5, 6, 7, 8),
        target_argmax=ints(1, 2, 3, 4, 9, 6, 7, 9),
        bonus_token_ids=ints(11, 12, 13, 14),
        is_greedy=torch.tensor([True, True, True, False]),
        max_spec_len=3,
    )
    yield call
    yield dict(call, is_greedy=None)
    rates = torch.tensor([0.9, 0.6, 0.3])
    yield dict(call, uniform_probs=torch.rand(8), synthetic_conditional_rates=rates, synthetic_mode=True)


def launch_padded(kernel, cu_num_draft_tokens, valid_counts, query_start_loc):
    indices, rejected = torch.empty_like(valid_counts), torch.empty_like(valid_counts)
    kernel[(2,)](cu_num_draft_tokens, valid_counts, query_start_loc, indices, rejected, len(indices), 2)
    return indices, rejected


@KERNELS.replacing("ops/triton/spec_decode/utils.py", "prepare_inputs_padded_kernel", launch_padded)
def prepare_inputs_padded():
    yield dict(
        cu_num_draft_tokens=ints(3, 3, 6, 8, 9),
        valid_counts=ints(4, 1, 2, 1, 2),
        query_start_loc=ints(0, 4, 5, 9, 12, 14),
    )


@KERNELS.replacing("ops/triton/fla/fused_qkvzba_split_reshape.py", "fused_qkvzba_split_reshape_cat")
def qkvzba_split():
    yield dict(
        mixed_qkvz=normal(7, 2 * 80),
        mixed_ba=normal(7, 8),
        num_heads_qk=2,
        num_heads_v=4,
        head_qk=8,
        head_v=16,
    )


def launch_bitmask(kernel, logits, logits_indices, bitmask):
    kernel[len(bitmask), 1](
        logits, logits.stride(0), logits_indices, bitmask, bitmask.stride(0), logits.shape[1], 1024
    )


@KERNELS.replacing("worker/v2/structured_outputs.py", "_apply_grammar_bitmask_kernel", launch_bitmask)
def apply_grammar_bitmask():
    yield dict(logits=normal(5, 70), logits_indices=ints(3, 0), bitmask=between(-(2**31), 2**31, 2, 3))


@KERNELS.replacing("worker/v2/sample/gumbel.py", "apply_temperature")
def apply_temperature():
    yield dict(
        logits=normal(4, 70), expanded_idx_mapping=ints(2, 0, 1, 2), temperature=torch.tensor([0, 1, 0.7])
    )


@KERNELS.replacing("worker/v2/sample/min_p.py", "apply_min_p")
def min_p_filter():
    yield dict(logits=normal(4, 70), expanded_idx_mapping=ints(2, 0, 1, 2), min_p=torch.tensor([0, 0.5, 0.1]))


@KERNELS.replacing("worker/v2/sample/logprob.py", "compute_token_logprobs")
def token_logprobs():
    yield dict(logits=normal(3, 70), token_ids=between(0, 70, 3, 5, dtype=torch.int64))


@KERNELS.replacing("ops/triton/penalty.py", "_apply_all_penalties_triton")
def all_penalties():
    counts = between(0, 3, 5, 70)
    yield dict(
        logits=normal(5, 70),
        prompt_mask=normal(5, 70) > 0,
        output_mask=counts > 0,
        output_bin_counts=counts,
        repetition_penalties=torch.rand(5) + 1,
        frequency_penalties=normal(5),
        presence_penalties=normal(5),
    )


@KERNELS.replacing("worker/v2/sample/penalties.py", "apply_penalties")
def draft_penalties():
    yield dict(
        logits=normal(6, 70),
        expanded_idx_mapping=ints(2, 2, 2, 0, 1, 1),
        token_ids=ints(5, 9, 9, 1, 69, 0),
        expanded_local_pos=ints(0, 1, 2, 0, 0, 1),
        repetition_penalty=torch.tensor([1, 1.5, 1.2]),
        frequency_penalty=torch.tensor([0, 0.3, -0.4]),
        presence_penalty=torch.tensor([0, 0.6, 0.1]),
        prompt_bin_mask=between(-(2**31), 2**31, 3, 3),
        output_bin_counts=between(0, 2, 3, 70),
    )


def launch_split_qkv(split, kv_heads, **arguments):
    kv_width = kv_heads * arguments["head_dim"]
    return split(
        q_hidden_size=arguments["input"].shape[1] - 2 * kv_width, kv_hidden_size=kv_width, **arguments
    )


@KERNELS.replacing(
    "ops/triton/linearnorm/split_qkv_rmsnorm_rope.py", "split_qkv_rmsnorm_rope_impl", launch_split_qkv
)
def split_qkv_norm_rope():
    def halves(*shape):  # the original takes no other dtype
        return normal(*shape).bfloat16()

    call = dict(input=halves(5, 8 * 128), q_weight=halves(128), k_weight=halves(128), eps=1e-6)
    call |= dict(positions=between(0, 9, 5, dtype=torch.int64), kv_heads=2, head_dim=128)
    yield dict(call, cos_sin_cache=halves(9, 128).cos())
    yield dict(call, cos_sin_cache=halves(9, 64).cos(), q_bias=halves(128), k_bias=halves(128))


def launch_mask_topk(kernel, topk_indices, query_start_offsets, prefix_lengths, sparse_block_size):
    heads, _, k = topk_indices.shape
    kernel[3, len(prefix_lengths) * heads](
        topk_indices,
        query_start_offsets,
        prefix_lengths,
        heads,
        sparse_block_size,
        k,
        *topk_indices.stride(),
        BLOCK_SIZE_Q=4,
    )


RAGGED = dict(query_start_offsets=ints(0, 9, 9, 14), prefix_lengths=ints(0, 7, 18), sparse_block_size=4)


@KERNELS.replacing(MSA, "_mask_prefill_topk_indices_kernel", launch_mask_topk)
def mask_prefill_topk():
    yield dict(RAGGED, topk_indices=between(-1, 7, 2, 14, 3))


def launch_scores(kernel, score, query_start_offsets, prefix_lengths, **counts):
    heads, _, blocks = score.shape
    kernel[3, len(prefix_lengths) * heads](
        *(
            score,
            query_start_offsets,
            prefix_lengths,
            heads,
            counts["init_block_count"],
            counts["local_block_count"],
        ),
        *(blocks, *score.stride(), counts["sparse_block_size"]),
        BLOCK_SIZE_Q=4,
        BLOCK_SIZE_FORCE=2,
        BLOCK_SIZE_TAIL=4,
    )


@KERNELS.replacing(MSA, "_prepare_prefill_topk_scores_kernel", launch_scores)
def prepare_prefill_scores():
    yield dict(RAGGED, score=normal(2, 14, 7), init_block_count=1, local_block_count=2)


@KERNELS.replacing("ops/triton/batch_invariant/matmul.py", "matmul_persistent")
def steady_matmul():
    yield dict(x=normal(5, 70), y=normal(70, 9) / 8)
    yield dict(x=normal(5, 70), y=normal(70, 9) / 8, bias=normal(9))


@KERNELS.replacing("worker/v2/sample/bad_words.py", "apply_bad_words")
def ban_bad_words():
    """Of two tokens, so that many words match. A word of one token always does."""
    yield dict(
        logits=normal(5, 9),
        expanded_idx_mapping=ints(1, 1, 1, 0, 0),
        bad_word_token_ids=torch.stack([ints(0, 2, 1, 1, 3, 4, 0, 0), ints(1, 5, 0, 1, 6, 1, 0, 7)]),
        bad_word_offsets=torch.stack([ints(0, 2, 5, 6), ints(0, 2, 5, 8)]),
        num_bad_words=ints(3, 3),
        all_token_ids=torch.stack([ints(0, 1, 1, 0, 0), ints(1, 1, 0, 1, 0)]),
        prompt_len=ints(2, 1),
        total_len=ints(3, 4),
        input_ids=ints(1, 0, 1, 1, 1),
        expanded_local_pos=ints(0, 1, 2, 0, 1),
        max_num_bad_words=3,
    )


@KERNELS.replacing("worker/v2/sample/penalties.py", "bincount")
def request_bin_counts():
    yield dict(
        expanded_idx_mapping=ints(2, 0),
        all_token_ids=between(28, 40, 3, 14),
        prompt_len=ints(6, 3, 9),
        prefill_len=ints(13, 5, 11),
        prompt_bin_mask=between(0, 99, 3, 2),
        output_bin_counts=between(0, 3, 3, 40),
        max_prefill_len=13,
    )


@KERNELS.replacing("ops/triton/rope.py", "rope_forward_triton")
def rope_in_place():
    call = dict(q=normal(3, 2, 16), k=normal(3, 1, 16), positions=between(0, 9, 3, dtype=torch.int64))
    yield dict(call, cos_sin_cache=normal(9, 16), rope_dim=16, is_neox_style=False)
    yield dict(call, cos_sin_cache=normal(9, 8), rope_dim=8)
