name: relu
summary: Rectified linear unit.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = relu(input)
oracle: y = torch.relu(input)
backward: [input]
