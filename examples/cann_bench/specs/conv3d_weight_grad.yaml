name: conv3d_weight_grad
dtypes: {T: [float16, bfloat16]}
inputs:
  x: T[N, (groups, C), D, H, W]
  grad: T[N, (groups, F), A, B, E]
attrs:
  groups: {type: int, min: 1}
  Q: {type: int, min: 1}
  R: {type: int, min: 1}
  S: {type: int, min: 1}
  d_stride: {type: int}
  h_stride: {type: int}
  w_stride: {type: int}
  d_padding: {type: int}
  h_padding: {type: int}
  w_padding: {type: int}
  d_dilation: {type: int}
  h_dilation: {type: int}
  w_dilation: {type: int}
outputs: {y: "T[(groups, F), C, Q, R, S]"}
semantics: |
  d = index(A) * d_stride + index(Q) * d_dilation - d_padding
  h = index(B) * h_stride + index(R) * h_dilation - h_padding
  w = index(E) * w_stride + index(S) * w_dilation - w_padding
  columns = gather(x, W, w, where=(w >= 0) & (w < size(W)))
  rows = gather(columns, H, h, where=(h >= 0) & (h < size(H)))
  y = dot(grad, gather(rows, D, d, where=(d >= 0) & (d < size(D))), (N, A, B, E))
