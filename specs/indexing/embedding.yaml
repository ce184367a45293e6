name: embedding
summary: Look up a row of the table for each index.
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  input: {type: "I[...]", range: [0, V]}
  weight: T[V, D]
outputs:
  y: T[..., D]
semantics: y = weight[input]
oracle: y = torch.nn.functional.embedding(input, weight)
backward: [weight]
