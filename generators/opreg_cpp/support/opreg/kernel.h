// All that a generated kernel needs.
#pragma once

#include <type_traits>

#include "arithmetic.h"
#include "half.h"
#include "loops.h"

namespace opreg {

template <typename T, typename... Options>
constexpr bool kIsOneOf = (std::is_same_v<T, Options> || ...);

// Chooses among an attribute's words, by position.
template <int kPosition>
struct Word;

// The type that elements of T are computed in.
template <typename T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

// Integers wrap, as in every other sum.
template <typename T>
void AddTo(T& total, Wide<T> term) {
    if constexpr (std::is_integral_v<T>) {
        total = ints::add(total, term);
    } else {
        total += term;
    }
}

}  // namespace opreg
