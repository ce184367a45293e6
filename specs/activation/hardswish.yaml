name: hardswish
summary: The input times its hard sigmoid.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = hardswish(input)
oracle: y = torch.nn.functional.hardswish(input)
backward: [input]
