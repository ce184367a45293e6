name: softmax_router
summary: Choose each token's k best experts, and weigh them by a softmax over those chosen, or over all.
source: torch_npu.npu_moe_gating_top_k with norm_type=0, as vllm-ascend calls it; `chosen` is its renorm=1
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, E]
attrs:
  k: {type: int, min: 1, max: E}
  softmax_over: {choices: [chosen, all], default: chosen}
outputs:
  weights: float32[N, k]
  experts: int32[N, k]
semantics: |
  best, chosen = topk(logits, E, k)
  peak = amax(logits, E)
  weights = softmax(best, k) if softmax_over == "chosen" else exp(best - peak) / sum(exp(logits - peak), E)
  experts = cast(chosen, int32)
oracle: |
  best, chosen = (t[:, :k] for t in logits.sort(dim=-1, descending=True, stable=True))
  weights = best.softmax(-1) if softmax_over == "chosen" else logits.softmax(-1).gather(-1, chosen)
  experts = chosen.int()
backward: [logits]
