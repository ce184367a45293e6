name: token_ranks
summary: How many logits beat that of each row's token.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  token_ids: int64[N]
outputs:
  ranks: int64[N]
semantics: ranks = cast(sum(cast(logits > gather(logits, V, token_ids), int32), V), int64)
