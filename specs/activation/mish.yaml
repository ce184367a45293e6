name: mish
summary: The input times the tanh of its softplus.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = mish(input)
oracle: y = torch.nn.functional.mish(input)
backward: [input]
