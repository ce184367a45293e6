name: apply_grammar_bitmask
summary: Set to -inf the logits whose bit is clear, in the rows that have a grammar.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  logits_indices: int32[M]
  bitmask: int32[M, W]
outputs:
  masked: {updates: logits}
semantics: |
  bit = (gather(bitmask, W, index(V) // 32) >> (index(V) % 32)) & 1
  masked = scatter(logits, N, logits_indices, -inf, where=bit == 0)
