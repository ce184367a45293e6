"""The ten kernels that `counts.py` counts, each with one call at the sizes of a public model."""
# ruff: noqa: C408  (these dicts are the keywords of a call)

import torch
from kernels import between, normal

TOKENS, SEQUENCES, VOCABULARY = 320, 40, 32000


def halves(*shape):
    return normal(*shape).bfloat16()


def muls_add():  # DeepSeek-V3
    return dict(x=halves(TOKENS, 7168), y=halves(TOKENS, 7168), scale=2.5)


def swiglustep():  # an expert of Step-3.5-Flash
    return dict(x=halves(TOKENS, 2 * 1280), limit=7.0)


def l2norm():  # Qwen3-Next
    return dict(x=halves(TOKENS, 16, 128), eps=1e-6)


def all_penalties():  # Llama 2
    counts = between(0, 3, SEQUENCES, VOCABULARY)
    return dict(
        logits=normal(SEQUENCES, VOCABULARY),
        prompt_mask=counts > 1,
        output_mask=counts > 0,
        output_bin_counts=counts,
        repetition_penalties=torch.rand(SEQUENCES) + 1,
        frequency_penalties=normal(SEQUENCES),
        presence_penalties=normal(SEQUENCES),
    )


def split_qkv_norm_rope():  # Qwen3-32B, on one of four cards
    return dict(
        input=halves(TOKENS, (16 + 2 + 2) * 128),
        cos_sin_cache=halves(4096, 128),
        positions=between(0, 4096, TOKENS, dtype=torch.int64),
        q_weight=halves(128),
        k_weight=halves(128),
        kv_heads=2,
        head_dim=128,
        eps=1e-6,
    )


def swiglu_oai():  # gpt-oss, on one of eight cards
    return dict(hidden_states=halves(TOKENS, 720), dim=720, gemm1_alpha=1.702, gemm1_clamp_limit=7.0)


def add_gemma_rms_norm():  # Gemma 3 27B
    tensors = dict(hidden_state=halves(TOKENS, 5376), weight=halves(5376), residual=halves(TOKENS, 5376))
    return dict(tensors, variance_epsilon=1e-6)


def argmax_softmax_prob():  # Llama 2
    return dict(logits=normal(SEQUENCES, VOCABULARY))


def rope_qk_halves():  # DeepSeek-V3, on one of eight cards
    return dict(query=halves(TOKENS, 16, 64), key=halves(TOKENS, 1, 64), cos_sin=halves(TOKENS, 64))


def split_qk_norm():  # DeepSeek-V3
    weights = dict(q_weight=halves(1536), k_weight=halves(512), q_bias=halves(1536))
    return dict(weights, projection=halves(TOKENS, 1536 + 512 + 64), eps=1e-6)


def as_split_qkv_rms_norm_rope(input, head_dim, **others):
    return dict(others, qkv=input)


# This spec takes every layout of a rope, by a gather that Ascend does a channel at a time. The catalogue's
# op names the two halves of a head.
CATALOGUE_NAMES = {"split_qkv_norm_rope": "split_qkv_rms_norm_rope"}
CATALOGUE_ARGUMENTS = {"split_qkv_norm_rope": as_split_qkv_rms_norm_rope}

CALLS = {
    call.__name__: call
    for call in (
        *(muls_add, swiglustep, l2norm, all_penalties, split_qkv_norm_rope),
        *(swiglu_oai, add_gemma_rms_norm, argmax_softmax_prob, rope_qk_halves, split_qk_norm),
    )
}
