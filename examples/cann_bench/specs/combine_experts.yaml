name: combine_experts
dtypes:
  - {T: [float16, bfloat16, float32], S: T}
  - {T: [float16, bfloat16], S: float32}
inputs:
  rows: T[R, H]
  sources: int32[N, K]
  skip1: {type: "T[N, H]", default: 0}
  skip2: {type: "T[N, H]", default: 0}
  bias: T[E, H]
  scales: {type: "S[N, K]", default: 1}
  experts: {type: "int32[N, K]", default: -1}
outputs: {y: "T[N, H]"}
semantics: |
  is_routed = sources != -1
  own_bias = gather(bias, E, experts, where=is_routed & (experts >= 0) & (experts < size(E)))
  y = skip1 + skip2 + sum(scales * (gather(rows, R, sources, where=is_routed) + own_bias), K)
