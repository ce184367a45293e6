name: grouped_sigmoid_router
summary: Keep the groups whose two best biased scores add up highest, choose k experts among them, and weigh those by their unbiased scores.
source: torch_npu.npu_moe_gating_top_k with norm_type=1 and group_select_mode=1, as vllm-ascend calls it for DeepSeek-V3
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  logits: T[N, (group_count, M)]
  bias: {type: "W[(group_count, M)]", default: 0}
attrs:
  k: {type: int, min: 1, after: logits}
  group_count: {type: int, min: 1}
  k_group: {type: int, min: 1, max: group_count}
  routed_scaling_factor: {type: float, default: 1}
outputs:
  weights: float32[N, k]
  experts: int32[N, k]
semantics: |
  scores = sigmoid(logits)
  biased = scores + bias
  two_best, _ = topk(biased, M, 2)
  _, groups = topk(sum(two_best, 2), group_count, k_group)
  is_kept = any(cast(groups, int32) == index(group_count), k_group)
  _, chosen = topk(where(is_kept, biased, -inf), (group_count, M), k)

  experts = cast(chosen, int32)
  # A gather of single elements would be a scalar loop on the 910B.
  own = sum(where(index((group_count, M)) == experts, scores, 0), (group_count, M))
  weights = own / (sum(own, k) + 1e-20) * routed_scaling_factor
oracle: |
  def best(x, count):
      return x.sort(dim=-1, descending=True, stable=True).indices[..., :count]
  scores = logits.sigmoid()
  biased = (scores if bias is None else scores + bias).unflatten(1, (group_count, -1))
  groups = best(biased.topk(2).values.sum(-1), k_group)
  is_kept = torch.zeros(biased.shape[:2], dtype=torch.bool).scatter(1, groups, True)
  chosen = best(biased.masked_fill(~is_kept[..., None], -math.inf).flatten(1), k)
  own = scores.gather(1, chosen)
  weights, experts = own / (own.sum(-1, keepdim=True) + 1e-20) * routed_scaling_factor, chosen.int()
backward: [logits, bias]
