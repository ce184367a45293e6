// The instructions that see a register as rows and columns: broadcasts, reductions and partial operations.
#pragma once
#include "vector.h"

namespace opreg::isa {

enum class Combine { kAdd, kMul, kMax, kMin };

// Column 0 of `src`, whose rows lie SrcPitch apart (0: as in dst), fills the rows of dst.
template <int SrcPitch, int Pitch = kMinPitch, typename T, int N>
AICORE void SpreadColumn(Vector<T, N> &dst, uint64_t src, const Frame &frame)
{
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return SpreadColumn<SrcPitch, kNextPitch<Pitch, N>>(dst, src, frame);
    }
    auto from = BlockAt<int32_t, N / Pitch, SrcPitch ? SrcPitch : Pitch>(src, frame.rows, 1);
    auto to = BlockAt<int32_t, N / Pitch, Pitch>(Address(dst), frame.rows, frame.cols);
    TROWEXPAND(to, from);
}

// Row 0 of `src` fills the rows of dst.
template <int Pitch = kMinPitch, typename T, int N>
AICORE void SpreadRow(Vector<T, N> &dst, uint64_t src, const Frame &frame)
{
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return SpreadRow<kNextPitch<Pitch, N>>(dst, src, frame);
    }
    auto from = BlockAt<int32_t, N / Pitch, Pitch>(src, 1, frame.cols);
    auto to = BlockAt<int32_t, N / Pitch, Pitch>(Address(dst), frame.rows, frame.cols);
    TCOLEXPAND(to, from);
}

// Repeats a line along the reduced axis of a tile.
template <typename T, int N, int L>
AICORE void Spread(Vector<T, N> &dst, Vector<T, L> &line, const Walk &walk, const Frame &tile)
{
    if (walk.reduced[kColumnAxis]) {
        SpreadColumn<kMinPitch>(dst, Address(line), tile);
    } else {
        SpreadRow(dst, Address(line), tile);
    }
}

// The `lanes` lanes at `into` take in those at `from`.
template <Combine C, typename T, int N>
AICORE void Merge(uint64_t into, uint64_t from, int lanes)
{
    auto a = VectorAt<T, N>(into, lanes), b = VectorAt<T, N>(from, lanes);
    if constexpr (C == Combine::kAdd) TADD(a, a, b);
    if constexpr (C == Combine::kMax) TMAX(a, a, b);
    if constexpr (C == Combine::kMin) TMIN(a, a, b);
}

template <Combine C, int Pitch = kMinPitch, typename T, int N>
AICORE void ReduceRows(uint64_t line, Vector<T, N> &src, Vector<T, N> &scratch, const Frame &frame)
{
    if constexpr (Pitch < N) {
        if (frame.pitch != Pitch) return ReduceRows<C, kNextPitch<Pitch, N>>(line, src, scratch, frame);
    }
    auto to = BlockAt<T, N / Pitch, kMinPitch>(line, frame.rows, 1);
    auto from = BlockAt<T, N / Pitch, Pitch>(Address(src), frame.rows, frame.cols);
    auto tmp = BlockAt<T, N / Pitch, Pitch>(Address(scratch), frame.rows, frame.cols);
    if constexpr (C == Combine::kAdd) TROWSUM(to, from, tmp);
    if constexpr (C == Combine::kMax) TROWMAX(to, from, tmp);
    if constexpr (C == Combine::kMin) TROWMIN(to, from, tmp);
}

// Reduces a tile into the running `total`, and uses up `src`. Only valid lanes are read, so junk never
// reaches a result. Long axes fold in halves, which makes sums pairwise.
template <Combine C, typename T, int N, int L>
AICORE void Reduce(Vector<T, L> &total, Vector<T, N> &src, Vector<T, N> &scratch, Vector<T, L> &part, const Walk &walk,
                   Frame tile)
{
    const uint64_t base = Address(src), row_bytes = tile.pitch * sizeof(T);
    if (!walk.reduced[kColumnAxis]) {
        while (tile.rows > 1) {
            const int folded = tile.rows / 2;
            tile.rows -= folded;
            Merge<C, T, N>(base, base + tile.rows * row_bytes, (folded - 1) * tile.pitch + tile.cols);
            pipe_barrier(PIPE_V);
        }
        return Merge<C, T, L>(Address(total), base, tile.cols);
    }
    while (tile.cols > 128) {
        const int kept = (tile.cols + 15) / 16 * 8;
        for (int row = 0; row < tile.rows; ++row) {
            Merge<C, T, N>(base + row * row_bytes, base + row * row_bytes + kept * sizeof(T), tile.cols - kept);
        }
        tile.cols = kept;
        pipe_barrier(PIPE_V);
    }
    ReduceRows<C>(Address(part), src, scratch, tile);
    pipe_barrier(PIPE_V);
    Merge<C, T, L>(Address(total), Address(part), total.GetValidCol());
}

// The corner of a tile in which an index along one axis is below `limit`.
AICORE inline Frame Below(Frame frame, const Port &index, int64_t limit)
{
    const int64_t left = limit - index.At(frame);
    if (left <= 0) {
        frame.rows = frame.cols = 0;
    } else if (index.stride[kRowAxis] != 0 && left < frame.rows) {
        frame.rows = static_cast<int>(left);
    } else if (index.stride[kColumnAxis] != 0 && left < frame.cols) {
        frame.cols = static_cast<int>(left);
    }
    return frame;
}

// dst = a combined with b inside `valid`, and a elsewhere.
template <Combine C, int Pitch = kMinPitch, typename T, int N>
AICORE void Partial(Vector<T, N> &dst, Vector<T, N> &a, Vector<T, N> &b, const Frame &tile, const Frame &valid)
{
    if constexpr (Pitch < N) {
        if (tile.pitch != Pitch) return Partial<C, kNextPitch<Pitch, N>>(dst, a, b, tile, valid);
    }
    if (valid.rows == 0) return Convert(dst, a);
    auto to = BlockAt<T, N / Pitch, Pitch>(Address(dst), tile.rows, tile.cols);
    auto whole = BlockAt<T, N / Pitch, Pitch>(Address(a), tile.rows, tile.cols);
    auto corner = BlockAt<T, N / Pitch, Pitch>(Address(b), valid.rows, valid.cols);
    if constexpr (C == Combine::kAdd) TPARTADD(to, whole, corner);
    if constexpr (C == Combine::kMul) TPARTMUL(to, whole, corner);
    if constexpr (C == Combine::kMax) TPARTMAX(to, whole, corner);
    if constexpr (C == Combine::kMin) TPARTMIN(to, whole, corner);
}

} // namespace opreg::isa
