name: attn_residual_mix
summary: Mix a token's earlier residuals and its current one, by a softmax of their normalised scores.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  prefix_sum: T[N, H]
  bank: T[N, B, H]
  combined_weight: T[H]
attrs:
  num_valid_blocks: {type: int, min: 0, max: B, after: bank}
  variance_epsilon: float
outputs:
  y: T[N, H]
semantics: |
  is_valid = index(B) < num_valid_blocks
  own_score = sum(prefix_sum * combined_weight, H) * rsqrt(mean(square(prefix_sum), H) + variance_epsilon)
  scores = sum(bank * combined_weight, H) * rsqrt(mean(square(bank), H) + variance_epsilon)
  peak = maximum(amax(where(is_valid, scores, -inf), B), own_score)
  own = exp(own_score - peak)
  shares = where(is_valid, exp(scores - peak), 0)
  y = (own * prefix_sum + sum(where(is_valid, shares * bank, 0), B)) / (own + sum(shares, B))
