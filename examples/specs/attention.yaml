name: attention
summary: Scaled dot-product attention, with an optional causal mask that starts at the top left.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  query: T[B, N, Q, D]
  key: T[B, N, K, D]
  value: T[B, N, K, D]
attrs:
  is_causal: {type: bool, default: false}
outputs:
  y: T[B, N, Q, D]
# Step by step, so that in half precision the oracle rounds its scores and weights as kernels do.
oracle: |
  scores = query @ key.mT / math.sqrt(query.shape[-1])
  if is_causal:
      scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
  y = scores.softmax(-1) @ value
cases:
  - {query: [2, 4, 1, 64], key: [2, 4, 777, 64], value: [2, 4, 777, 64]}  # one decoding step
  - {query: [1, 2, 200, 64], key: [1, 2, 200, 64], value: [1, 2, 200, 64], is_causal: true}
