name: leaky_relu
summary: ReLU with a fixed slope below zero.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  negative_slope: {type: float, default: 0.01}
outputs:
  y: T
semantics: y = leaky_relu(input, negative_slope)
oracle: y = torch.nn.functional.leaky_relu(input, negative_slope)
backward: [input]
