name: int8_gated_mlp
inputs:
  x: int8[M, K]
  weight: int8[K, (2, H)]
  weight_scale: float32[(2, H)]
  row_scale: float32[M]
outputs: {y: "int8[M, H]", scale: "float32[M]"}
semantics: |
  gate, up = unbind(cast(dot(x, weight, K), float32) * row_scale * weight_scale)
  y, scale = quantise_rows(silu(gate) * up, 2.0**-126)
