// Moves tiles between global memory and registers. Each direction alternates between two buffers, so the
// load pipe (MTE2) runs two tiles ahead of the vector pipe (V), and the store pipe (MTE3) two behind.
// A buffer's number is the event ID of its flags.
#pragma once
#include "shaped.h"

namespace opreg::isa {

using Extent = pto::Shape<1, 1, 1, DYNAMIC, DYNAMIC>;
using RowStride = pto::Stride<1, 1, 1, DYNAMIC, 1>;

// The part of a tile that a port has in memory: one row or one column where the port is broadcast.
AICORE inline Frame Stored(Frame frame, const Port &port)
{
    if (port.stride[kRowAxis] == 0) frame.rows = 1;
    if (port.stride[kColumnAxis] == 0) frame.cols = 1;
    return frame;
}

template <int Bytes>
using Bits = std::conditional_t<Bytes == 1, uint8_t,
                                std::conditional_t<Bytes == 2, int16_t, std::conditional_t<Bytes == 4, int32_t, int64_t>>>;

template <bool Load, typename T, int N, int Pitch = kMinPitch>
AICORE void Copy(uint64_t buffer, const Port &port, const Frame &frame)
{
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return Copy<Load, T, N, kNextPitch<Pitch, N>>(buffer, port, frame);
    }
    const int stride = frame.rows == 1 ? frame.cols : static_cast<int>(port.stride[kRowAxis]);
    __gm__ T *first = (__gm__ T *)port.address + port.At(frame);
    GlobalTensor<T, Extent, RowStride> global(first, Extent(frame.rows, frame.cols), RowStride(stride));
    auto local = BlockAt<T, N / Pitch, Pitch>(buffer, frame.rows, frame.cols);
    if constexpr (Load) {
        TLOAD(local, global);
    } else {
        TSTORE(global, local);
    }
}

// A2/A3 converts bytes only to and from float16, and int16 only to floats. The port between use the rest
// of the buffer, which has at least four bytes a lane.
template <typename T, typename C, int N>
AICORE void Widen(Vector<C, N> &dst, uint64_t buffer, int lanes)
{
    auto to = VectorAt<C, N>(Address(dst), lanes);
    auto from = VectorAt<T, N>(buffer, lanes);
    if constexpr (sizeof(T) == 1) {
        auto between = VectorAt<half, N>(buffer + 2 * N, lanes);
        Convert(between, from);
        pipe_barrier(PIPE_V);
        Convert(to, between);
    } else if constexpr (std::is_same_v<T, int16_t>) {
        auto between = As<float>(to);
        Convert(between, from);
        pipe_barrier(PIPE_V);
        Convert(to, between);
    } else {
        Convert(to, from);
    }
}

// Integers wrap into T.
template <typename T, typename C, int N>
AICORE void Narrow(uint64_t buffer, Vector<C, N> &src)
{
    auto to = VectorAt<T, N>(buffer, src.GetValidCol());
    if constexpr (sizeof(T) == 1) {
        auto between = VectorAt<half, N>(buffer + 2 * N, src.GetValidCol());
        if constexpr (std::is_same_v<C, int32_t>) {
            auto shorts = As<int16_t>(between);
            Convert(shorts, src);
            pipe_barrier(PIPE_V);
            Wrap<T>(shorts, shorts);
            pipe_barrier(PIPE_V);
            Convert(between, shorts);
        } else {
            Convert(between, src);
        }
        pipe_barrier(PIPE_V);
        Convert(to, between);
    } else {
        Convert(to, src);
    }
}

class Buffers {
public:
    AICORE Buffers(uint64_t address, uint64_t bytes) : address_(address), bytes_(bytes) {}

protected:
    AICORE void Swap() { side_ ^= 1; }
    AICORE uint64_t Buffer() const { return address_ + side_ * bytes_; }
    AICORE event_t Event() const { return static_cast<event_t>(side_); }

private:
    uint64_t address_, bytes_;
    int side_ = 0;
};

class Loader : Buffers {
public:
    AICORE Loader(uint64_t address, uint64_t bytes) : Buffers(address, bytes)
    {
        for (int side = 0; side < 2; ++side, Swap()) set_flag(PIPE_V, PIPE_MTE2, Event());
    }

    template <typename T, typename C, int N>
    AICORE void Load(Vector<C, N> &dst, const Port &port, const Frame &frame)
    {
        Frame stored = Stored(frame, port);
        wait_flag(PIPE_V, PIPE_MTE2, Event());
        Copy<true, Bits<sizeof(T)>, N>(Buffer(), port, stored);
        set_flag(PIPE_MTE2, PIPE_V, Event());
        wait_flag(PIPE_MTE2, PIPE_V, Event());
        Widen<T>(dst, Buffer(), stored.Lanes());
        set_flag(PIPE_V, PIPE_MTE2, Event());
        Swap();
        if (stored.cols < frame.cols) {
            stored.cols = frame.cols;
            pipe_barrier(PIPE_V);
            SpreadColumn<0>(dst, Address(dst), stored);
        }
        if (stored.rows < frame.rows) {
            pipe_barrier(PIPE_V);
            SpreadRow(dst, Address(dst), frame);
        }
    }

    AICORE void Finish()
    {
        for (int side = 0; side < 2; ++side, Swap()) wait_flag(PIPE_V, PIPE_MTE2, Event());
    }
};

class Storer : Buffers {
public:
    AICORE Storer(uint64_t address, uint64_t bytes) : Buffers(address, bytes)
    {
        for (int side = 0; side < 2; ++side, Swap()) set_flag(PIPE_MTE3, PIPE_V, Event());
    }

    template <typename T, typename C, int N>
    AICORE void Store(const Port &port, Vector<C, N> &src, const Frame &frame)
    {
        wait_flag(PIPE_MTE3, PIPE_V, Event());
        Narrow<T>(Buffer(), src);
        set_flag(PIPE_V, PIPE_MTE3, Event());
        wait_flag(PIPE_V, PIPE_MTE3, Event());
        Copy<false, Bits<sizeof(T)>, N>(Buffer(), port, Stored(frame, port));
        set_flag(PIPE_MTE3, PIPE_V, Event());
        Swap();
    }

    AICORE void Finish()
    {
        for (int side = 0; side < 2; ++side, Swap()) wait_flag(PIPE_MTE3, PIPE_V, Event());
    }
};

} // namespace opreg::isa
