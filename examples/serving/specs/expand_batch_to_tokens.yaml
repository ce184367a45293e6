name: expand_batch_to_tokens
summary: Give each token its request's value, with one value replaced.
dtypes:
  T: [float32, int32]
inputs:
  expanded_x: T[N]
  x: T[R]
  cu_num_tokens: int32[R]
attrs:
  replace_from: T
  replace_to: T
outputs:
  expanded: {updates: expanded_x}
semantics: |
  request = sum(cast(cu_num_tokens <= index(N), int32), R)
  value = gather(where(x == replace_from, replace_to, x), R, request, where=request < size(R))
  expanded = where(request < size(R), value, expanded_x)
