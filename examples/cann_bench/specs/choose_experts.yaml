name: choose_experts
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  x: T[..., E]
  finished: {type: "bool[...]", default: false}
attrs:
  k: {type: int, min: 1, max: E}
outputs: {y: "T[..., k]", experts: "int32[..., k]", slots: "int32[..., k]"}
semantics: |
  y, chosen = topk(softmax(x, E), E, k)
  experts = where(finished, size(E), cast(chosen, int32))
  slots = index(k) * size(...) + index(...)
