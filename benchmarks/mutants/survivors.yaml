# Each mutant that the quick tier passed in the run that docs/verify.md describes, under its reason.
# The verdicts and reasons are model-labelled.

change no result:
  The value belongs to lanes that a later selection discards:
    - 'triton bitwise_left_shift: in bitwise_left_shift_int32_kernel, .where(in_range, other, [0 => 1]), 0)'
    - 'triton bitwise_right_shift: in bitwise_right_shift_int16_kernel, .where(in_range, other, [15 => 16])'
  The row's NaN reaches the result through another load:
    - 'triton scaled_masked_softmax: in scaled_masked_softmax_split_store, x = [tl.load(x_ptr + x_offsets, inside, evict => tl.where(tl.load(x_ptr + x_offsets, inside, evicti]'
    - 'triton log_softmax: in log_softmax_split_amax, running_highest = [fn.maximum( => tl.maximum(]running_high'
    - 'triton log_softmax: in log_softmax_streamed, x = [tl.load(x_ptr + x_offsets, mask).to(tl.f => tl.where(tl.load(x_ptr + x_offsets, mask).to(tl.fl]'
  The reduced values are never negative, so zero pads them as well as minus infinity does:
    - 'triton any: in any_bool_split_combine, BLOCK_DIM, BLOCK_ROWS), [float("-inf") => 0.0], tl.float32'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_split_store, n_partials), partial_1, [float("-inf") => 0.0])'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_split_store, ((BLOCK_ROWS, BLOCK_H), [float("-inf") => 0.0], tl.float32'
  The op gives the same when it is applied twice:
    - 'triton triu: for planned [in self.work.launches: => in self.work.launches * 2:]'
  The shift is used only where the result is infinite anyway:
    - 'triton logsumexp: in logsumexp_held, (peak) == float("inf"), [0 => 1], peak)'
  Integers have no NaN:
    - 'triton partial_min: in partial_min_integer_kernel, y = tl.where(t0, [fn.minimum( => tl.minimum(]a, b), a)'
  The sign of a zero is lost in the comparison that follows:
    - 'triton floor_divide: in floor_divide_float_kernel, - (tl.where(other < 0, [fn.neg( => -(]rest), rest)'
  Both branches give the same value near the boundary:
    - 'triton mish: in mish_kernel, y = tl.where(input > [20 => 21], input, inp'

stay within the bounds:
  Only ties round otherwise, and the division before them may err by 2 ULP:
    - 'triton swiglu_quant: in swiglu_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton dynamic_quant: in dynamic_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
  Only the sign of a zero changes, in a longer formula:
    - 'triton relu: in relu_float_kernel, y = tl.where(input[ <  =>  <= ]0, 0, input)'
  Either side of the threshold is accurate:
    - 'triton var: in var_split_sum_2, _huge = tl.abs(rough) > [1125899900000000.0 => 1137158899000000.0]'

missed:
  It changes a small term of the mean's correction:
    - 'triton var: in var_streamed, drift_left = drift[ -  =>  + ]count_dim *'
    - 'triton layer_norm: in layer_norm_split_store, corrected = squares[ -  =>  + ]step * drift'
    - 'triton var: in var_split_combine, step = (refined[ -  =>  + ]rough) * shr'
  It shows only in a long row whose mean is past 2**50:
    - 'triton layer_norm: in layer_norm_streamed, ink = tl.where(is_huge, [5.169879e-26 => 5.221577789999999e-26], 1)'
  It needs a split call with more than two points along an outer run:
    - 'triton argmax: in offsets, [total += i0 * s0 => total += i0 % 2 * s0]'
    - 'triton logsumexp: in offsets, [total += i1 * s1 => total += i1 % 2 * s1]'
  A weight is left out, or has a NaN, only in short rows:
    - 'triton layer_norm: in layer_norm_streamed, weight = [tl.load(weight_ptr + h * weight_stride_h => tl.where(tl.load(weight_ptr + h * weight_stride_h,]'
    - 'triton rms_norm: in rms_norm_split_store, weight = tl.full((), [1 => 2], tl.float32'
  It needs -inf in a split row whose other values are far below zero:
    - 'triton logsumexp: in logsumexp_split_amax, input = [tl.load(input_ptr + input_offsets, mask) => tl.where(float("-inf") == tl.load(input_ptr + inpu]'
  The roundings of a long row's lanes mostly cancel:
    - 'triton logsumexp: in logsumexp_split_sum, [running_total += tl.where(fn.less(dim, n => running_total = (running_total + tl.where(fn.less(]'
  Each streamed or split tile in the cases was one row high:
    - 'triton dynamic_quant: in dynamic_quant_streamed, mask = [(row < n_rows) => (row <= n_rows)] & (h < H) (2)'
    - 'triton layer_norm: in layer_norm_split_store, mask = [(row < n_rows) => (row <= n_rows)] & (h < H)'
