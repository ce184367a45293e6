name: any
summary: Whether any element is nonzero, along an axis or over all.
dtypes:
  - {T: [bool, int8, int16, int32, int64, float16, bfloat16, float32], U: bool}
  - {T: [uint8], U: uint8}
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  keepdim: {type: bool, default: false}
outputs:
  y: U
semantics: y = cast(any(input, dim, keepdim), U)
oracle: y = torch.any(input, dim, keepdim)
