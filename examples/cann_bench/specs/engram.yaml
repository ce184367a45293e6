name: engram
summary: Gate a value by how well each key fits its hidden state, and add a causal convolution of the result.
inputs:
  keys: bfloat16[B, L, G, D]
  hidden: bfloat16[B, L, G, D]
  value: bfloat16[B, L, D]
  key_gain: float32[G, D]
  hidden_gain: float32[G, D]
  conv_gain: float32[G, D]
  taps: float32[(G, D), 1, W]
  state: {type: "bfloat16[B, (G, D), memory]", default: 0}
attrs:
  memory: {type: int, min: 0}
  dilation: {type: int}
  eps: {type: float}
outputs:
  y: bfloat16[B, L, G, D]
  new_state: bfloat16[B, (G, D), memory]
semantics: |
  fit = sum(rms_norm(keys, key_gain, eps, H=D) * rms_norm(hidden, hidden_gain, eps, H=D), D) / sqrt(size(D))
  gated = sigmoid(sqrt(maximum(abs(fit), 1e-6)) * sign(fit)) * value
  normed = rms_norm(gated, conv_gain, eps, H=D)
  step = index(L) + index(W) * dilation - memory
  window = gather(normed, L, step, where=step >= 0) + gather(state, memory, step + memory, where=step < 0)
  y = gated + silu(sum(window * taps, W))
  kept = index(memory) + size(L) - memory
  new_state = gather(normed, L, kept, where=kept >= 0) + gather(state, memory, kept + memory, where=kept < 0)
