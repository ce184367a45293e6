name: silu
summary: The input times its sigmoid, also called swish.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = silu(input)
oracle: y = torch.nn.functional.silu(input)
backward: [input]
