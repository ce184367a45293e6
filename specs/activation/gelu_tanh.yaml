name: gelu_tanh
summary: GELU in its tanh approximation.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = gelu_tanh(input)
oracle: y = torch.nn.functional.gelu(input, approximate="tanh")
backward: [input]
