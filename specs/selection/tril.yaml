name: tril
summary: Zero the elements of each matrix above a diagonal.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T[..., R, C]
attrs:
  diagonal: {type: int, default: 0}
outputs:
  y: T[..., R, C]
semantics: y = where(index(C) - index(R) <= diagonal, input, 0)
oracle: y = torch.tril(input, diagonal)
backward: [input]
