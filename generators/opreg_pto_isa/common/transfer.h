// Moves tiles between global memory and the UB. Each direction alternates between two flags, so the load
// pipe (MTE2) runs two tiles ahead of the vector pipe (V), and the store pipe (MTE3) two behind.
#pragma once
#include "tiles.h"

#ifdef DEVICE_PASS
#ifndef TAKE_ODD_LANES
#define TAKE_ODD_LANES(dst, src) TGATHER<decltype(dst), decltype(src), MaskPattern::P1010>(dst, src)
#endif

namespace opreg::isa {

// The part of a tile that a port has in memory: one row or one column where the port is broadcast.
AICORE inline Frame InMemory(Frame frame, const Place& port) {
    if (port.strides.along[frame.row_axis] == 0) frame.rows = 1;
    if (port.strides.along[frame.column_axis] == 0) frame.cols = 1;
    return frame;
}

// Column 0 of `src`, whose rows lie SrcPitch apart (0: as in dst), fills the rows of dst.
template <int N, int SrcPitch, int Pitch = kMinPitch>
AICORE void RepeatColumn(uint64_t dst, uint64_t src, const Frame& frame) {
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return RepeatColumn<N, SrcPitch, kNextPitch<Pitch, N>>(dst, src, frame);
    }
    auto from = BlockAt<int32_t, N / Pitch, SrcPitch ? SrcPitch : Pitch>(src, frame.rows, 1);
    auto to = BlockAt<int32_t, N / Pitch, Pitch>(dst, frame.rows, frame.cols);
    TROWEXPAND(to, from);
}

// Row 0 of `src` fills the rows of dst.
template <int N, int Pitch = kMinPitch>
AICORE void RepeatRow(uint64_t dst, uint64_t src, const Frame& frame) {
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return RepeatRow<N, kNextPitch<Pitch, N>>(dst, src, frame);
    }
    auto from = BlockAt<int32_t, N / Pitch, Pitch>(src, 1, frame.cols);
    auto to = BlockAt<int32_t, N / Pitch, Pitch>(dst, frame.rows, frame.cols);
    TCOLEXPAND(to, from);
}

template <int Bytes>
using Bits = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<Bytes == 2, int16_t, std::conditional_t<Bytes == 4, int32_t, int64_t>>>;

template <bool Load, typename T, int N, bool OneRow = false, int Pitch = kMinPitch>
AICORE void Copy(uint64_t buffer, const Place& port, const Frame& frame, int64_t offset = 0) {
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch)
            return Copy<Load, T, N, OneRow, kNextPitch<Pitch, N>>(buffer, port, frame, offset);
    }
    using Extent = pto::Shape<1, 1, 1, DYNAMIC, DYNAMIC>;
    using RowStride = pto::Stride<1, 1, 1, DYNAMIC, 1>;
    const int stride = frame.rows == 1 ? frame.cols : static_cast<int>(port.strides.along[frame.row_axis]);
    __gm__ T* first = (__gm__ T*)port.address + Offset(port.strides, frame) + offset;
    GlobalTensor<T, Extent, RowStride> global(first, Extent(frame.rows, frame.cols), RowStride(stride));
    auto local = BlockAt<T, OneRow ? 1 : N / Pitch, Pitch>(buffer, frame.rows, frame.cols);
    if constexpr (Load) {
        TLOAD(local, global);
    } else {
        TSTORE(global, local);
    }
}

// Floats round to even and overflow to infinity, and integers wrap. A float that becomes an integer is
// truncated; out of range any result will do, and A2/A3 has a single instruction only for saturating.
template <typename To, typename From, int N>
AICORE void Convert(Vector<To, N>& dst, Vector<From, N>& src) {
    if constexpr (std::is_same_v<To, From>) {
        TMOV(dst, src);
    } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
        TCVT(dst, src, RoundMode::CAST_TRUNC, SaturationMode::ON);
    } else {
        TCVT(dst, src, RoundMode::CAST_RINT, SaturationMode::OFF);
    }
}

// An int64, of which a load takes the high word.
struct HighWord {
    int64_t bits;
};

// A2/A3 converts bytes only to and from float16, and int16 only to floats. The steps between use the rest
// of the buffer, which has at least four bytes a lane.
template <typename T, typename C, int N>
AICORE void Widen(Vector<C, N>& dst, uint64_t buffer, int lanes) {
    auto to = VectorAt<C, N>(Address(dst), lanes);
    auto from = VectorAt<std::conditional_t<std::is_same_v<T, HighWord>, int64_t, T>, N>(buffer, lanes);
    if constexpr (std::is_same_v<T, HighWord>) {
        auto words = BytesAs<int32_t>(from);
        auto whole =
            VectorAt<C, N>(Address(dst), N);  // as the instruction asks, however many lanes it writes
        TAKE_ODD_LANES(whole, words);
    } else if constexpr (sizeof(T) == 1) {
        auto between = VectorAt<half, N>(buffer + 2 * N, lanes);
        Convert(between, from);
        VECTOR_BARRIER();
        Convert(to, between);
    } else if constexpr (std::is_same_v<T, int16_t>) {
        auto between = BytesAs<float>(to);
        Convert(between, from);
        VECTOR_BARRIER();
        Convert(to, between);
    } else {
        Convert(to, from);
    }
}

// Integers wrap into T.
template <typename T, typename C, int N>
AICORE void Narrow(uint64_t buffer, Vector<C, N>& src) {
    auto to = VectorAt<T, N>(buffer, src.GetValidCol());
    if constexpr (sizeof(T) == 1) {
        auto between = VectorAt<half, N>(buffer + 2 * N, src.GetValidCol());
        if constexpr (std::is_same_v<C, int32_t>) {
            auto shorts = BytesAs<int16_t>(between);
            auto wrapping = BytesAs<Wrapping<T, int16_t>>(between);
            Convert(shorts, src);
            VECTOR_BARRIER();
            TSHLS(wrapping, wrapping, kSpareBits<T, int16_t>);
            VECTOR_BARRIER();
            TSHRS(wrapping, wrapping, kSpareBits<T, int16_t>);
            VECTOR_BARRIER();
            Convert(between, shorts);
        } else {
            Convert(between, src);
        }
        VECTOR_BARRIER();
        Convert(to, between);
    } else {
        Convert(to, src);
    }
}

// What a buffer needs for each lane, to move these ports.
template <typename... T>
AICORE constexpr int LaneBytes(const Port<T>&...) {
    return (... && (sizeof(T) == 2)) ? 2 : 4;
}

class TwoFlags {
   protected:
    AICORE void Swap() { side_ ^= 1; }
    AICORE event_t Event() const { return static_cast<event_t>(side_); }

    int side_ = 0;
};

// What a load asks for.
struct Contents {
    uint64_t first;
    int64_t stride;
    int rows, cols, pitch, itemsize;

    AICORE bool Are(const Contents& other) const {
        return first == other.first && stride == other.stride && rows == other.rows && cols == other.cols &&
               pitch == other.pitch && itemsize == other.itemsize && rows > 0;
    }
};

// A load goes to the buffer that has waited longest. So a row of a few tiles is still there for a second loop
// along it, and a weight for the next row.
class LoadBuffers {
   public:
    AICORE LoadBuffers(UnifiedBuffer& ub, uint64_t count, uint64_t bytes)
        : count_(count < kMostBuffers ? count : kMostBuffers),
          address_(ub.Take(count_ * bytes)),
          bytes_(bytes) {}

    // Whether the buffer holds them already. If not, it is never the latest, which may still be in use.
    AICORE bool Choose(const Contents& wanted) {
        bool is_kept = false;
        for (int k = 0; k < count_ && !is_kept; ++k) {
            is_kept = contents_[k].Are(wanted);
            if (is_kept || last_used_[k] < last_used_[current_]) current_ = k;
        }
        contents_[current_] = wanted;
        last_used_[current_] = ++loads_;
        return is_kept;
    }

    AICORE bool AreNone() const { return count_ == 0; }
    AICORE uint64_t Chosen() const { return address_ + current_ * bytes_; }

   private:
    static constexpr int kMostBuffers = 16;

    int count_, current_ = 0;
    uint64_t address_, bytes_;
    int64_t loads_ = 0, last_used_[kMostBuffers] = {};
    Contents contents_[kMostBuffers] = {};
};

// How many tiles of each port there is room for. One would be no use: it could not be loaded ahead.
AICORE inline uint64_t KeptTiles(int64_t room, int64_t bytes_of_all) {
    return room < 2 * bytes_of_all ? 0 : room / bytes_of_all;
}

// TLOAD, and TCVT to the tile's dtype. A port that is broadcast is read once, and repeated.
//
// Its buffers take the rest of the UB. They serve each port that has none of its `own`.
class Loader : TwoFlags {
   public:
    AICORE Loader(UnifiedBuffer& ub, uint64_t bytes) : shared_(ub, ub.Left() / bytes, bytes) {
        for (int side = 0; side < 2; ++side, Swap()) set_flag(PIPE_V, PIPE_MTE2, Event());
    }

    template <typename T, typename C, int N>
    AICORE void Load(Vector<C, N>& dst, const Port<T>& port, const Frame& frame, LoadBuffers* own = nullptr) {
        if (frame.rows == 0) return;
        if (port.is_number) {
            TEXPANDS(dst, std::is_same_v<C, float> ? static_cast<C>(port.real) : static_cast<C>(port.whole));
            return;
        }
        const Frame read = InMemory(frame, port);
        const Contents wanted{port.address + Offset(port.strides, read) * sizeof(T),
                              port.strides.along[read.row_axis],
                              read.rows,
                              read.cols,
                              read.pitch,
                              sizeof(T)};
        LoadBuffers& buffers = own && !own->AreNone() ? *own : shared_;
        if (!Claim(buffers, wanted)) Copy<true, Bits<sizeof(T)>, N>(buffer_, port, read);
        Unpack<T>(dst, read, frame);
    }

    // A free buffer, for what no later load can use.
    AICORE uint64_t Claim() {
        Claim(shared_, {});
        return buffer_;
    }

    // What was `read` into that buffer fills the frame.
    template <typename T, typename C, int N>
    AICORE void Unpack(Vector<C, N>& dst, Frame read, const Frame& frame) {
        set_flag(PIPE_MTE2, PIPE_V, Event());
        wait_flag(PIPE_MTE2, PIPE_V, Event());
        Widen<Device<T>>(dst, buffer_, LANES_OF(read.rows, read.cols, read.pitch));
        set_flag(PIPE_V, PIPE_MTE2, Event());
        Swap();
        if (read.cols < frame.cols) {
            read.cols = frame.cols;
            VECTOR_BARRIER();
            RepeatColumn<N, 0>(Address(dst), Address(dst), read);
        }
        if (read.rows < frame.rows) {
            VECTOR_BARRIER();
            RepeatRow<N>(Address(dst), Address(dst), frame);
        }
    }

    AICORE void Finish() {
        for (int side = 0; side < 2; ++side, Swap()) wait_flag(PIPE_V, PIPE_MTE2, Event());
    }

   private:
    // Whether the buffer holds them already. After the wait, only the latest load's can still be in use.
    AICORE bool Claim(LoadBuffers& buffers, const Contents& wanted) {
        wait_flag(PIPE_V, PIPE_MTE2, Event());
        const bool is_kept = buffers.Choose(wanted);
        buffer_ = buffers.Chosen();
        return is_kept;
    }

    LoadBuffers shared_;
    uint64_t buffer_ = 0;
};

// TCVT to the port's dtype, and TSTORE.
class Storer : TwoFlags {
   public:
    AICORE Storer(UnifiedBuffer& ub, uint64_t bytes) : address_(ub.Take(2 * bytes)), bytes_(bytes) {
        for (int side = 0; side < 2; ++side, Swap()) set_flag(PIPE_MTE3, PIPE_V, Event());
    }

    template <typename T, typename Source>
    AICORE void Store(const Port<T>& port, Source&& src, const Frame& frame) {
        Copy<false, Bits<sizeof(T)>, std::decay_t<Source>::Cols>(Pack<T>(src), port, InMemory(frame, port));
        Release();
    }

    // The next buffer, once it holds `src`.
    template <typename T, typename Source>
    AICORE uint64_t Pack(Source& src) {
        wait_flag(PIPE_MTE3, PIPE_V, Event());
        Narrow<Device<T>>(Buffer(), src);
        set_flag(PIPE_V, PIPE_MTE3, Event());
        wait_flag(PIPE_V, PIPE_MTE3, Event());
        return Buffer();
    }

    AICORE void Release() {
        set_flag(PIPE_MTE3, PIPE_V, Event());
        Swap();
    }

    AICORE void Finish() {
        for (int side = 0; side < 2; ++side, Swap()) wait_flag(PIPE_MTE3, PIPE_V, Event());
    }

   private:
    AICORE uint64_t Buffer() const { return address_ + side_ * bytes_; }

    uint64_t address_, bytes_;
};

}  // namespace opreg::isa
#endif
