name: dilate
summary: Greyscale dilation, which is a convolution with `+` for `*` and a maximum for the sum.
dtypes: {T: [float16]}
inputs:
  x: T[N, C, H, W]
  weight: T[C, R, S]
attrs:
  height: {type: int, min: 0}
  width: {type: int, min: 0}
  h_stride: {type: int}
  w_stride: {type: int}
  h_padding: {type: int}
  w_padding: {type: int}
  h_dilation: {type: int}
  w_dilation: {type: int}
outputs: {y: "T[N, C, height, width]"}
semantics: |
  h = index(height) * h_stride + index(R) * h_dilation - h_padding
  w = index(width) * w_stride + index(S) * w_dilation - w_padding
  patches = gather(gather(x, W, w, where=(w >= 0) & (w < size(W))), H, h, where=(h >= 0) & (h < size(H)))
  y = amax(where((h >= 0) & (h < size(H)) & (w >= 0) & (w < size(W)), patches, -inf) + weight, (R, S))
