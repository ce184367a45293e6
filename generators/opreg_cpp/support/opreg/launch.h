// Calls any kernel through one C signature, for callers that learn its dtypes at run time.
#pragma once

#include <type_traits>
#include <utility>

#include "loops.h"

namespace opreg {

// The value of one parameter: extents are in `axes`, a port in the first four fields, a scalar in the rest.
struct Argument {
    void* data = nullptr;
    Axes axes = {};
    Axes reduced_axes = {};
    bool is_float32 = false;  // so beside half types, `data` points to a number
    int64_t integer = 0;
    double real = 0;
};

using Launcher = void (*)(const Argument* arguments);

template <typename Parameter>
Parameter Unpack(const Argument& argument) {
    if constexpr (std::is_same_v<Parameter, Axes>) {
        return argument.axes;
    } else if constexpr (std::is_same_v<Parameter, Index>) {
        return {{0}, argument.axes, argument.reduced_axes};
    } else if constexpr (std::is_floating_point_v<Parameter>) {
        return static_cast<Parameter>(argument.real);
    } else if constexpr (std::is_integral_v<Parameter>) {
        return static_cast<Parameter>(argument.integer);
    } else {
        using First = decltype(Parameter::first);
        if constexpr (std::is_pointer_v<First>) {
            return {static_cast<First>(argument.data), argument.axes, argument.reduced_axes};
        } else if (argument.is_float32) {
            return {First::Number(*static_cast<float*>(argument.data)), argument.axes, argument.reduced_axes};
        } else {
            return {static_cast<decltype(First::elements)>(argument.data), argument.axes, argument.reduced_axes};
        }
    }
}

template <auto kKernel, typename = decltype(kKernel)>
struct Unpacked;

template <auto kKernel, typename... Parameters>
struct Unpacked<kKernel, void (*)(Parameters...)> {
    static void Launch(const Argument* arguments) {
        Call(arguments, std::index_sequence_for<Parameters...>());
    }

    template <std::size_t... k>
    static void Call(const Argument* arguments, std::index_sequence<k...>) {
        kKernel(Unpack<std::decay_t<Parameters>>(arguments[k])...);
    }
};

template <auto kKernel>
constexpr Launcher kLauncher = Unpacked<kKernel>::Launch;

}  // namespace opreg
