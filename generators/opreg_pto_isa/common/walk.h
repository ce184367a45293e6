// How a kernel steps through its iteration space, one tile at a time.
#pragma once
#include <cstdint>
#include <pto/pto-inst.hpp>

namespace opreg::isa {

constexpr int kMaxAxes = 18;
// A tile's rows lie `pitch` lanes apart. 32 lanes keep every row 32-byte aligned in every dtype.
constexpr int kMinPitch = 32;

// Axis 0 runs along a tile's rows and axis 1 across them. The others are walked one index at a time.
constexpr int kColumnAxis = 0, kRowAxis = 1;

struct Frame {
    int axes;
    int64_t origin[kMaxAxes];
    int rows, cols, pitch;

    // Arithmetic sees a tile as one vector, in whole 256-byte repeats. The lanes between rows hold junk.
    AICORE int Lanes() const { return ((rows - 1) * pitch + cols + 63) / 64 * 64; }
};

// An attribute or a size, for whichever kind of dtype the kernel gives it.
struct Scalar {
    float real;
    int32_t whole;
};

// Where an operand's elements lie, with strides in the walk's order of axes. An index has no address.
struct Port {
    uint64_t address;
    int64_t offset, stride[kMaxAxes];

    AICORE int64_t At(const Frame &frame) const
    {
        int64_t at = offset;
        for (int axis = 0; axis < frame.axes; ++axis) at += frame.origin[axis] * stride[axis];
        return at;
    }
};

// A band is one tile of the kept axes, and belongs to one core. Its chunks cover the reduced axes.
struct Walk {
    int axes, pitch, cores;
    int64_t bands, chunks, extent[kMaxAxes];
    int step[kMaxAxes];
    bool reduced[kMaxAxes];

    // With nothing reduced this is a whole tile; otherwise a line, with one element per result.
    AICORE Frame Band(int64_t index) const
    {
        Frame frame{axes, {}, 1, 1, reduced[kColumnAxis] ? kMinPitch : pitch};
        Place(frame, index, false);
        return frame;
    }

    AICORE Frame Chunk(Frame frame, int64_t index) const
    {
        frame.pitch = pitch;
        Place(frame, index, true);
        return frame;
    }

    AICORE void Place(Frame &frame, int64_t index, bool along_reduced) const
    {
        for (int axis = 0; axis < axes; ++axis) {
            if (reduced[axis] != along_reduced) continue;
            const int64_t count = (extent[axis] + step[axis] - 1) / step[axis];
            frame.origin[axis] = index % count * step[axis];
            index /= count;
            const int64_t left = extent[axis] - frame.origin[axis];
            const int size = left < step[axis] ? static_cast<int>(left) : step[axis];
            if (axis == kColumnAxis) frame.cols = size;
            if (axis == kRowAxis) frame.rows = size;
        }
    }
};

} // namespace opreg::isa
