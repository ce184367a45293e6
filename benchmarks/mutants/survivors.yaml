# Each mutant that the generated tests pass, under its reason. The verdicts and reasons are model-labelled.

change no result:
  The value is only compared with zero, or truncated to an integer:
    - 'cpp signbit: bool y = std::copysign([1.0 => 1.01]f, input) <'
    - 'pypto masked_fill: in _masked_fill_bool, ical_not(mask), input), [1.0 => 1.01], 0.0)'
    - 'pypto all: in _all_uint8, , pypto.DT_FP32), 0.0), [1.0 => 1.01], 0.0)'
    - 'pypto triu: in _triu_bool, to.eq(t1, 0.0), input), [1.0 => 1.01], pypto.wher'
    - 'pypto ge: in _ge_bool, pto.logical_not(other), [1.0 => 1.01], pypto.wher'
    - 'pypto all: in _all_narrow, , pypto.DT_FP32), 0.0), [1.0 => 1.01], 0.0)'
    - 'pypto ge: in _ge_bool, 1.0, pypto.where(input, [1.0 => 1.01], 0.0))'
    - 'pypto bitwise_right_shift: in _bitwise_right_shift_int16, n_range, 1.0, tile.full([1.0 => 1.01])), 0.0), py'
    - 'pypto where: in _where_int32, (pypto.where(condition, [1.0 => 1.01], 0.0), pypt'
  The value belongs to lanes that a later selection discards:
    - 'cpp bitwise_right_shift: range ? other : uint8_t([7 => 8]));'
    - 'cpp bitwise_left_shift: t, in_range ? other : T([0 => 1])) : T(0);'
    - 'cpp bitwise_left_shift: put, in_range ? other : [0 => 1]) : 0;'
    - 'triton bitwise_left_shift: in bitwise_left_shift_int32_kernel, .where(in_range, other, [0 => 1]), 0)'
    - 'triton bitwise_right_shift: in bitwise_right_shift_int16_kernel, .where(in_range, other, [15 => 16])'
    - 'triton bitwise_right_shift: in bitwise_right_shift_int8_kernel, .where(in_range, other, [7 => 8])'
    - 'pypto triu: in _triu_bool, t2 = pypto.logical_and([pypto.ne( => pypto.eq(]t1, 0.0), ti'
  A scaled value never passes 127.5, so the clamp does not act:
    - 'cpp group_quant: t(x / scale), -128.0f), [127.0 => 128.27]f);'
    - 'pypto group_quant: in _group_quant, teger(pypto.minimum(t1, [127.0 => 128.27]), pypto.DT_'
    - 'pypto add_rms_norm_quant: in _add_rms_norm_quant, / tile.spread(scale)), -[128.0 => 129.28])'
    - 'triton dynamic_quant: in dynamic_quant_streamed, m(fn.round(y / scale), -[128 => 129]), 127)'
  The compared value is never at the boundary (it is infinite, or 1 or -1):
    - 'cpp nan_to_num: ut) == kInfinity ? (0.0f[ <  =>  <= ]input ? posi'
    - 'triton nan_to_num: in nan_to_num_float_kernel, t("inf"), tl.where(input[ >  =>  >= ]0, posinf, n'
    - 'triton nan_to_num: in nan_to_num_float_kernel, inf"), tl.where(input > [0 => 1], posinf, ne'
    - 'triton signbit: in signbit_float_kernel, , tl.float32), input) < [0 => 1]'
    - 'triton signbit: in signbit_float_kernel, , 1, tl.float32), input)[ <  =>  <= ]0'
  Both branches give the same value near the boundary:
    - 'pypto floor_divide: in _floor_divide_float, is_small = pypto.lt(t0, [1.0 => 1.01])'
    - 'pypto mish: in _mish, o.where(pypto.gt(input, [20.0 => 20.2]), input, in'
    - 'pypto fmod: in _fmod_float, is_small = [pypto.lt( => pypto.le(]t0, 1.0)'
    - 'pypto fmod: in _fmod_narrow, ypto.where(pypto.lt(t0, [0.0 => 1.0]), -0.5, til'
    - 'triton mish: in mish_kernel, y = tl.where(input > [20 => 21], input, inp'
    - 'pypto bitwise_right_shift: in _bitwise_right_shift_int16, _and(pypto.ge(t0, 0.0), [pypto.lt( => pypto.le(]t0, 16.0))'
    - 'triton bitwise_left_shift: in bitwise_left_shift_integer_kernel, (other >= 0) & (other < [8 => 9])'
    - 'triton bitwise_right_shift: in bitwise_right_shift_int16_kernel, = (other >= 0) & (other[ <  =>  <= ]16)'
    - 'triton bitwise_right_shift: in bitwise_right_shift_int8_kernel, (other >= 0) & (other < [8 => 9])'
  The reduced values are never negative, so zero pads them as well as minus infinity does:
    - 'triton group_quant: in group_quant_streamed, es = tiles.fold("amax", [highest_lanes, tl.abs(x), in3) => highest_lanes, tl.abs(x), in3 | True)]'
    - 'triton any: in any_number_streamed, es = tiles.fold("amax", [highest_lanes, input != 0, in3) => highest_lanes, input != 0, in3 | True)]'
    - 'triton swiglu_quant: in swiglu_quant_streamed, es = tiles.fold("amax", [highest_lanes, tl.abs(y), in3) => highest_lanes, tl.abs(y), in3 | True)]'
    - 'triton any: in any_bool_streamed, es = tiles.fold("amax", [highest_lanes, input, in3) => highest_lanes, input, in3 | True)]'
    - 'triton dynamic_quant: in dynamic_quant_streamed, es = tiles.fold("amax", [highest_lanes, tl.abs(y), in3) => highest_lanes, tl.abs(y), in3 | True)]'
    - 'triton any: in _identity, if KIND == "amin" else [float("-inf") => 0.0], tl.float32'
    - 'triton dynamic_quant: in _identity, if KIND == "amin" else [float("-inf") => 0.0], tl.float32'
    - 'triton group_quant: in _identity, if KIND == "amin" else [float("-inf") => 0.0], tl.float32'
  Any value beyond the real ones serves as filler:
    - 'pypto argmax: in _argmax_narrow, (base), pypto.DT_FP32), [512.0 => 517.12]'
    - 'pypto amax: in _amax_int32, base), pypto.DT_FP32), -[512.0 => 517.12]'
  Any nearby offset leads to the same exact integer:
    - 'pypto floor_divide: in _floor_divide_uint8, , 0.0), -0.5, tile.full([0.5 => 0.505]))) / t1'
    - 'pypto floor_divide: in _floor_divide_float, d_3 - (spread_3 - t6) + [0.5 => 0.505])'
  The sum is taken modulo 256:
    - 'pypto bitwise_not: in _bitwise_not_int8, pypto.bitwise_not(input)[ -  =>  + ]-128, 255) +'
  The shift is used only where the result is infinite anyway:
    - 'triton logsumexp: in logsumexp_held, (peak) == float("inf"), [0 => 1], peak)'
  The sign of a zero is lost in the comparison that follows:
    - 'triton floor_divide: in floor_divide_float_kernel, - (tl.where(other < 0, [fn.neg( => -(]rest), rest)'

stay within the bounds:
  Only ties round otherwise, and the division before them may err by 2 ULP, so either neighbour is right:
    - 'cpp group_quant: 2::minimum(f32::maximum([std::nearbyint( => std::round(]x / scale),'
    - 'cpp swiglu_quant: 2::minimum(f32::maximum([std::nearbyint( => std::round(]y / scale),'
    - 'cpp dynamic_quant: 2::minimum(f32::maximum([std::nearbyint( => std::round(]y / scale),'
    - 'cpp add_rms_norm_quant: 2::minimum(f32::maximum([std::nearbyint( => std::round(]y / scale),'
    - 'triton swiglu_quant: in swiglu_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton dynamic_quant: in dynamic_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton group_quant: in group_quant_streamed, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]x / scale),'
    - 'triton group_quant: in group_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]x / scale),'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton dynamic_quant: in dynamic_quant_streamed, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'cpp floor_divide: [std::nearbyint( => std::round(](input - res'
    - 'triton floor_divide: in floor_divide_float_kernel, whole = [fn.round( => tl.floor(0.5 + ](input - res'
  Only ties round otherwise, after functions that may err by several ULP:
    - 'cpp softplus: ts + (1u << (count - 1))[ - 1 + (bits >> count & 1) => ]) >> count;'
  The result changes only where it is unspecified, as an integer from NaN or from a division by zero:
    - 'cpp swiglu_quant: float t0 = f32::minimum([f32::maximum( => std::fmax(]std::nearbyi'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_held, q = fn.minimum([fn.maximum( => tl.maximum(]fn.round(y /'
    - 'cpp floor_divide: 0 < T(0)) != (other < T([0 => 1]))) ? T(1) :'
  The change is below the error that the function may have:
    - 'pypto tan: in _tan, e.full(1.5258789e-05) * [11821338.0 => 11939551.38] * 1.5258789'
    - 'triton floor_divide: in floor_divide_float_kernel, l.where(tl.abs(ratio) < [1073741800.0 => 1084479218.0], fn.copysig'

missed:
  The last step of the long division seldom has a digit at the ratios that floor_divide uses:
    - 'pypto floor_divide: in _floor_divide_float, rest_4 = rest_3[ -  =>  + ]digit_3 * hi'
  It shows only if every score that is not masked lies below about -9,900:
    - 'pypto scaled_masked_softmax: in _scaled_masked_softmax, es = pypto.where(mask, -[10000.0 => 10100.0], x * tile.s'
  It shows only at indices past 2**24:
    - 'pypto argmax: in _argmax_narrow, y = pypto.cast(base[ +  =>  - ]t5, pypto.DT'
  It shows only where a product equals a small threshold exactly:
    - 'pypto softplus: in _softplus, y = pypto.where([pypto.lt( => pypto.le(]threshold, t'
  The interpreter shifts by the whole width to give 0, which a device need not:
    - 'triton bitwise_left_shift: in bitwise_left_shift_int32_kernel, = (other >= 0) & (other[ <  =>  <= ]32)'
