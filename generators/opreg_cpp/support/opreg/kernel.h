// All that a generated kernel needs.
#pragma once

#include <type_traits>

#include "arithmetic.h"
#include "half.h"
#include "loops.h"

namespace opreg {

template <typename T, typename... Options>
constexpr bool kIsOneOf = (std::is_same_v<T, Options> || ...);

// The type that elements of T are computed in.
template <typename T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

}  // namespace opreg
