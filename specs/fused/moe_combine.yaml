name: moe_combine
summary: Add up the experts' results for each token, by their weights. A negative row is an expert that was dropped.
source: torch_npu.npu_moe_token_unpermute, with probs
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  permuted: T[M, H]
  rows: {type: "I[N, K]", range: [-1, M]}
  weights: float32[N, K]
outputs:
  y: T[N, H]
semantics: y = sum(gather(permuted, M, rows, where=rows >= 0) * weights, K)
oracle: y = (permuted[rows.long()].masked_fill(rows[..., None] < 0, 0) * weights[..., None]).sum(1)
backward: [permuted, weights]
