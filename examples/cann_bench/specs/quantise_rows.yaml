name: quantise_rows
summary: Each row in int8, with its own scale. Other specs here call this one.
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[..., H]"}
attrs: {least_peak: float}
outputs: {y: "int8[..., H]", scale: "float32[...]"}
semantics: |
  scale = maximum(amax(abs(x), H), least_peak) / 127
  steps = round(x / scale)
  y = cast(where(isnan(steps), 0, clamp(steps, -128, 127)), int8)
