name: gate_quantise
summary: Dequantise, apply SwiGLU, and quantise each row.
dtypes: {T: [float16, bfloat16, int32]}
inputs:
  x: T[..., (2, H)]
  weight_scale: {type: "float32[(2, H)]", default: 1}
  row_scale: {type: "float32[...]", default: 1}
  smoothing: {type: "float32[H]", default: 1}
attrs: {gate_is_first: bool}
outputs: {y: "int8[..., H]", scale: "float32[...]"}
semantics: |
  first, second = unbind(cast(x, float32) * weight_scale * row_scale)
  gated = silu(where(gate_is_first, first, second)) * where(gate_is_first, second, first)
  y, scale = quantise_rows(gated * smoothing, 127e-12)
