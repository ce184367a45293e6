// Arithmetic with PyTorch's results, wherever that of C++ is undefined, different or left to the library.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace opreg {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// The float overloads of <cmath> are several ULP off in some libraries, so these work in double.
namespace f32 {

inline float exp(double x) { return float(std::exp(x)); }
inline float exp2(double x) { return float(std::exp2(x)); }
inline float expm1(double x) { return float(std::expm1(x)); }
inline float log(double x) { return float(std::log(x)); }
inline float log2(double x) { return float(std::log2(x)); }
inline float log10(double x) { return float(std::log10(x)); }
inline float log1p(double x) { return float(std::log1p(x)); }
inline float sin(double x) { return float(std::sin(x)); }
inline float cos(double x) { return float(std::cos(x)); }
inline float tan(double x) { return float(std::tan(x)); }
inline float asin(double x) { return float(std::asin(x)); }
inline float acos(double x) { return float(std::acos(x)); }
inline float atan(double x) { return float(std::atan(x)); }
inline float sinh(double x) { return float(std::sinh(x)); }
inline float cosh(double x) { return float(std::cosh(x)); }
inline float tanh(double x) { return float(std::tanh(x)); }
inline float asinh(double x) { return float(std::asinh(x)); }
inline float acosh(double x) { return float(std::acosh(x)); }
inline float atanh(double x) { return float(std::atanh(x)); }
inline float erf(double x) { return float(std::erf(x)); }
inline float erfc(double x) { return float(std::erfc(x)); }
inline float pow(double a, double b) { return float(std::pow(a, b)); }
inline float atan2(double a, double b) { return float(std::atan2(a, b)); }
inline float hypot(double a, double b) { return float(std::hypot(a, b)); }
inline float rsqrt(double x) { return float(1 / std::sqrt(x)); }
inline float maximum(float a, float b) { return a > b || a != a ? a : b; }
inline float minimum(float a, float b) { return a < b || a != a ? a : b; }

// For a product that has several readers. No compiler fuses an addition with a value that it must store.
inline float unfused_mul(float a, float b) {
    volatile float product = a * b;
    return product;
}

// Out of range the result is unspecified, but a plain cast would be undefined.
template <typename T>
T truncate(float x) {
    return std::fabs(x) < 0x1p63f ? T(int64_t(x)) : std::numeric_limits<T>::min();
}

}  // namespace f32

// Integers wrap at their own width, and no operand traps.
namespace ints {

// Anything narrower would be promoted to int, whose overflow is undefined.
template <typename T>
using Unsigned = std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>;

template <typename T>
T add(T a, T b) {
    return T(Unsigned<T>(a) + Unsigned<T>(b));
}
template <typename T>
T sub(T a, T b) {
    return T(Unsigned<T>(a) - Unsigned<T>(b));
}
template <typename T>
T mul(T a, T b) {
    return T(Unsigned<T>(a) * Unsigned<T>(b));
}
template <typename T>
T neg(T x) {
    return sub(T(0), x);
}
template <typename T>
T abs(T x) {
    return x > 0 ? x : neg(x);
}
template <typename T>
T maximum(T a, T b) {
    return a > b ? a : b;
}
template <typename T>
T minimum(T a, T b) {
    return a < b ? a : b;
}
template <typename T>
T shift_left(T x, T n) {
    return T(Unsigned<T>(x) << (n & (8 * sizeof(T) - 1)));
}
template <typename T>
T shift_right(T x, T n) {
    return T(x >> (n & (8 * sizeof(T) - 1)));
}

template <typename T>
T quotient(T a, T b) {
    if (b == 0) return 0;
    return std::is_signed_v<T> && b == T(-1) ? neg(a) : T(a / b);
}

}  // namespace ints

// Floats add up in double, so the error does not grow with the length of a row.
template <typename T>
class Sum {
   public:
    void Add(T x) { total_ += x; }
    T Result() const { return T(total_); }

   private:
    std::conditional_t<std::is_floating_point_v<T>, double, uint64_t> total_ = 0;
};

template <typename T>
class Max {
   public:
    void Add(T x) { peak_ = x > peak_ || x != x ? x : peak_; }
    T Result() const { return peak_; }

   private:
    using Limits = std::numeric_limits<T>;
    T peak_ = Limits::has_infinity ? T(-Limits::infinity()) : Limits::min();
};

template <typename T>
class Min {
   public:
    void Add(T x) { least_ = x < least_ || x != x ? x : least_; }
    T Result() const { return least_; }

   private:
    using Limits = std::numeric_limits<T>;
    T least_ = Limits::has_infinity ? Limits::infinity() : Limits::max();
};

}  // namespace opreg
