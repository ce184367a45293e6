name: sigmoid
summary: Logistic function.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = sigmoid(input)
oracle: y = torch.sigmoid(input)
backward: [input]
