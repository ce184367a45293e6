name: addcmul
summary: Add a scaled product.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  tensor1: T
  tensor2: T
attrs:
  value: {type: T, default: 1}
outputs:
  y: T
semantics: y = input + value * tensor1 * tensor2
oracle: y = torch.addcmul(input, tensor1, tensor2, value=value)
backward: [input, tensor1, tensor2]
