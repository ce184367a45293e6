name: addmm
summary: A scaled matrix product plus a scaled input, which broadcasts. With `beta` 0, a NaN in the input is ignored.
source: torch.addmm
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[...|1, N|1]
  mat1: T[..., K]
  mat2: T[K, N]
attrs:
  beta: {type: float, default: 1}
  alpha: {type: float, default: 1}
outputs:
  y: T[..., N]
semantics: y = where(beta == 0, 0, beta * input) + alpha * dot(mat1, mat2, K)
oracle: |
  shape = (*mat1.shape[:-1], mat2.shape[1])
  rows, addend = torch.atleast_2d(mat1).flatten(0, -2), torch.atleast_2d(input.expand(shape)).flatten(0, -2)
  if alpha == 0:  # BLAS would not read the matrices, so PyTorch's result on a NaN depends on their shapes
      rows, alpha = 0 * rows, 1
  y = torch.addmm(addend, rows, mat2, beta=beta, alpha=alpha).reshape(shape)
backward: [input, mat1, mat2]
