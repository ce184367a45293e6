"""Routing for a mixture of experts."""

from .kernels.choose_experts import choose_experts
from .kernels.combine_experts import combine_experts
from .kernels.regroup_tokens import regroup_tokens


def moe_gating_top_k_softmax(x, finished=None, k=1):
    return choose_experts(x, finished, k)


def moe_re_routing(
    tokens, expert_token_num_per_rank, per_token_scales=None, expert_token_num_type=1, idx_type=0
):
    if (expert_token_num_type, idx_type) != (1, 0):
        raise ValueError(
            "moe_re_routing gives counts and gather indices: expert_token_num_type 1, idx_type 0"
        )
    return regroup_tokens(tokens, expert_token_num_per_rank, per_token_scales)


def moe_finalize_routing(
    expanded_permuted_rows,
    expanded_src_to_dst_row,
    skip1=None,
    skip2=None,
    bias=None,
    scales=None,
    expert_for_source_row=None,
    drop_pad_mode=0,
):
    rows = expanded_permuted_rows.view(-1, expanded_permuted_rows.shape[-1])
    k = 1 if scales is None else scales.shape[1]
    is_by_choice = drop_pad_mode in (0, 1)  # all the first choices come first
    sources = expanded_src_to_dst_row.view(k, -1).t() if is_by_choice else expanded_src_to_dst_row.view(-1, k)
    bias = rows[:0] if bias is None else bias  # with no experts, none adds a bias
    return combine_experts(rows, sources, skip1, skip2, bias, scales, expert_for_source_row)
