name: swiglu_along
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[..., (2, H)@dim]"}
attrs: {dim: axis}
outputs: {y: "T[..., H@dim]"}
semantics: |
  gate, up = unbind(x)
  y = silu(gate) * up
