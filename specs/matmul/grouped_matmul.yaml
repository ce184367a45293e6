name: grouped_matmul
summary: Each run of rows times its own weight, as in a mixture of experts. Rows past the last of `group_ends` give zeros.
source: torch_npu.npu_grouped_matmul with a cumulative `group_list`, as vllm-ascend calls it
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[M, K]
  weight: T[G, K, N]
  group_ends: {type: "int32[G]", range: [0, M + 1], sorted: true}
outputs:
  y: T[M, N]
semantics: |
  group_starts = gather(group_ends, G, index(G) - 1, where=index(G) > 0)
  in_group = (index(M) >= group_starts) & (index(M) < group_ends)
  y = dot(where(in_group, x, 0), weight, (G, K))
oracle: |
  y = x.new_zeros(len(x), weight.shape[2])
  for g, (start, end) in enumerate(zip([0, *group_ends], group_ends)):
      y[start:end] = x[start:end] @ weight[g]
backward: [x, weight]
