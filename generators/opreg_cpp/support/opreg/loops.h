// How a kernel sees its tensors, and walks over them. Extents and strides count elements, outermost first.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "half.h"

namespace opreg {

// An extent or a stride for each axis.
struct Axes {
    static constexpr int kMaxRank = 8;
    int64_t rank = 0;
    int64_t values[kMaxRank] = {};

    Axes() = default;
    Axes(std::initializer_list<int64_t> list) : Axes(list.begin(), list.size()) {}
    Axes(const int64_t* first, std::size_t count) : rank(count) {
        if (count > kMaxRank) throw std::length_error("a kernel takes at most 8 axes");
        for (int axis = 0; axis < rank; ++axis) values[axis] = first[axis];
    }

    int64_t Innermost(int64_t if_none) const { return rank ? values[rank - 1] : if_none; }
};

// A tensor's first element, and its strides along the kept axes and the reduced ones. Stride 0 broadcasts.
template <typename Pointer>
struct Port {
    Pointer first;
    Axes strides = {};
    Axes reduced_strides = {};
    Axes ordered_strides = {};    // along the axes that a kernel takes one element at a time, in order
    Axes subscript_strides = {};  // along those for which it works out the position itself
};

// Stands in for the pointer of a tensor whose every element is its own offset.
struct Counter {
    int64_t offset;
    Counter operator+(int64_t step) const { return {offset + step}; }
    int32_t operator*() const { return static_cast<int32_t>(offset); }
};

// The elements of a half-precision input, or else one number for them all, which keeps a float's precision.
template <typename T>
struct Halves {
    const T* elements = nullptr;
    float number = 0;

    Halves(const T* first) : elements(first) {}
    Halves(const T* first, float value) : elements(first), number(value) {}
    static Halves Number(float value) { return {nullptr, value}; }

    Halves operator+(int64_t step) const { return {elements + step, number}; }
    float operator*() const { return elements ? float(*elements) : number; }
};

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename T>
using In = Port<std::conditional_t<kIsHalf<T>, Halves<T>, const T*>>;
template <typename T>
using Out = Port<T*>;
using Index = Port<Counter>;

template <typename Pointer>
struct View {
    Pointer first;
    const Axes& strides;
};

// A pointer to a row: it yields a view along the reduced axes, where a plain pointer yields an element.
template <typename Pointer>
struct RowPointer {
    View<Pointer> row;
    RowPointer operator+(int64_t step) const { return {{row.first + step, row.strides}}; }
    View<Pointer> operator*() const { return row; }
};

template <typename Pointer>
View<RowPointer<Pointer>> Rows(const Port<Pointer>& port) {
    return {{{port.first, port.reduced_strides}}, port.strides};
}

// For a port that varies along the ordered axes, and for one that also has a row in each of their turns.
template <typename Pointer>
View<RowPointer<Pointer>> Turns(const Port<Pointer>& port) {
    return {{{port.first, port.ordered_strides}}, port.strides};
}

template <typename Pointer>
View<RowPointer<RowPointer<Pointer>>> TurnsOfRows(const Port<Pointer>& port) {
    return {{{{{port.first, port.reduced_strides}}, port.ordered_strides}}, port.strides};
}

// In place of an element, a loop gets this, and `x(i)` is the element at a subscript.
template <typename Pointer>
struct Table {
    Pointer first;
    const Axes* strides;

    Table operator+(int64_t step) const { return {first + step, strides}; }
    Table operator*() const { return *this; }

    template <typename... Subscripts>
    decltype(auto) operator()(Subscripts... subscripts) const {
        int64_t offset = 0, axis = 0;
        ((offset += subscripts * strides->values[axis++]), ...);
        return *(first + offset);
    }
};

template <typename Pointer>
Port<Table<Pointer>> Subscripted(const Port<Pointer>& port) {
    return {{port.first, &port.subscript_strides}, port.strides, port.reduced_strides, port.ordered_strides};
}

inline bool in_range(int64_t index, int64_t size) {
    if (index >= 0 && index < size) return true;
    throw std::out_of_range("index " + std::to_string(index) + " is out of range for an axis of " +
                            std::to_string(size) + " elements");
}

// Counts through all axes but the innermost.
class Odometer {
   public:
    explicit Odometer(const Axes& extents) : extents_(extents) {
        for (int axis = 0; axis < extents.rank; ++axis) running_ &= extents.values[axis] > 0;
    }

    bool running() const { return running_; }

    int64_t Offset(const Axes& strides) const {
        int64_t offset = 0;
        for (int axis = 0; axis + 1 < extents_.rank; ++axis) offset += index_[axis] * strides.values[axis];
        return offset;
    }

    void Advance() {
        int64_t axis = extents_.rank - 2;
        while (axis >= 0 && ++index_[axis] == extents_.values[axis]) index_[axis--] = 0;
        running_ = axis >= 0;
    }

   private:
    const Axes& extents_;
    int64_t index_[Axes::kMaxRank] = {};
    bool running_ = true;
};

template <typename Pointer>
struct Line {
    Pointer first;
    int64_t step;
};

template <typename Body, typename... Pointers>
void ForEachInLine(int64_t length, Body& body, Line<Pointers>... lines) {
    for (int64_t i = 0; i < length; ++i) body(*(lines.first + i * lines.step)...);
}

// `ForEach(extents, a, b)(body)` calls `body` with the elements of a and b at each point.
template <typename... Views>
auto ForEach(const Axes& extents, const Views&... views) {
    return [&](auto body) {
        for (Odometer outer(extents); outer.running(); outer.Advance()) {
            ForEachInLine(extents.Innermost(1), body,
                          Line<decltype(views.first)>{views.first + outer.Offset(views.strides),
                                                      views.strides.Innermost(0)}...);
        }
    };
}

}  // namespace opreg
