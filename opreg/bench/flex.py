"""FlexAttention as a peer. As in a model, its block mask is made once."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def causal(q: Any, k: Any, v: Any, window: int | None = None, soft_cap: float | None = None) -> Any:
    """A query sees its own key and those before it: `window` keys at most."""
    return _compiled(q.shape[-2], window or q.shape[-2], soft_cap)(q, k, v)


@cache
def _compiled(length: int, window: int, soft_cap: float | None) -> Callable[..., Any]:
    def is_seen(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
        return query >= key if window >= length else (query >= key) & (query - key < window)

    def capped(score: Any, _batch: Any, _head: Any, _query: Any, _key: Any) -> Any:
        return soft_cap * torch.tanh(score / soft_cap)

    return partial(
        torch.compile(flex_attention, dynamic=False),
        block_mask=create_block_mask(is_seen, None, None, length, length),
        score_mod=capped if soft_cap else None,
    )
