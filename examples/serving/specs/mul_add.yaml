name: mul_add
summary: Join the routed and the shared experts' results.
dtypes:
  T: [float16, bfloat16, float32]
inputs: {routed_input: T, shared_input: T}
attrs: {scaling_factor: float}
outputs: {y: T}
semantics: y = routed_input * scaling_factor + shared_input
