name: softsign
summary: The input over one plus its magnitude.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = softsign(input)
oracle: y = torch.nn.functional.softsign(input)
backward: [input]
