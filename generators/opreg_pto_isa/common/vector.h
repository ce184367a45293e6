// Registers in the unified buffer (UB), and the short sequences that stand in for missing instructions.
// Each function here orders its own instructions. Its caller orders it against other work.
#pragma once
#include <type_traits>

#include "walk.h"

namespace opreg::isa {
using namespace pto;

constexpr float kInf = __builtin_inff(), kNan = __builtin_nanf("");

template <typename T, int Rows, int Cols>
using Block = Tile<TileType::Vec, T, Rows, Cols, BLayout::RowMajor, DYNAMIC, DYNAMIC>;

// One row, whatever the tile's shape: A2/A3 compares and selects row by row, with barriers between rows.
template <typename T, int N>
using Vector = Block<T, 1, N>;

// A tile's pitch is part of its type, so a function that needs it tries these in turn, from kMinPitch to N.
template <int Pitch, int N>
constexpr int kNextPitch = Pitch < 512 ? Pitch * 4 : N;

template <typename T, int Rows, int Cols>
AICORE Block<T, Rows, Cols> BlockAt(uint64_t address, int rows, int cols)
{
    Block<T, Rows, Cols> block(rows, cols);
    TASSIGN(block, address);
    return block;
}

template <typename T, int N>
AICORE Vector<T, N> VectorAt(uint64_t address, int lanes)
{
    return BlockAt<T, 1, N>(address, 1, lanes);
}

template <typename T, int N>
AICORE uint64_t Address(Vector<T, N> &vector)
{
    return (uint64_t)vector.data();
}

// The same bytes in another dtype.
template <typename To, typename T, int N>
AICORE Vector<To, N * sizeof(T) / sizeof(To)> As(Vector<T, N> &vector)
{
    return VectorAt<To, N * sizeof(T) / sizeof(To)>(Address(vector), vector.GetValidCol() * sizeof(T) / sizeof(To));
}

// Registers of N lanes each, one after another.
template <typename T, int N, int... Index>
struct Registers {
    Vector<T, N> at[sizeof...(Index)];
    AICORE Registers(uint64_t address, int lanes) : at{VectorAt<T, N>(address + Index * N * sizeof(T), lanes)...} {}
    AICORE Vector<T, N> &operator[](int index) { return at[index]; }
};

template <typename T, int N, int Count, int... Index>
struct CountedRegisters : CountedRegisters<T, N, Count - 1, Count - 1, Index...> {};
template <typename T, int N, int... Index>
struct CountedRegisters<T, N, 0, Index...> {
    using Type = Registers<T, N, Index...>;
};

template <int N, int Count>
using Floats = typename CountedRegisters<float, N, Count>::Type;
template <int N, int Count>
using Ints = typename CountedRegisters<int32_t, N, Count>::Type;
// One bit a lane.
template <int N, int Count>
using Masks = typename CountedRegisters<uint8_t, N / 8, Count>::Type;

// dst = mask ? yes : no. The first 64 bytes of the UB are TSEL's scratch.
template <typename Mask, typename V>
AICORE void Select(V &dst, Mask &mask, V &yes, V &no)
{
    auto scratch = VectorAt<uint32_t, 16>(0, 16);
    TSEL(dst, mask, yes, no, scratch);
}

// A2/A3 has bitwise instructions for 16-bit lanes only. They serve masks, floats and integers alike.
template <typename V>
AICORE void And(V &dst, V &a, V &b)
{
    auto d = As<int16_t>(dst), x = As<int16_t>(a), y = As<int16_t>(b);
    TAND(d, x, y);
}

template <typename V>
AICORE void Or(V &dst, V &a, V &b)
{
    auto d = As<int16_t>(dst), x = As<int16_t>(a), y = As<int16_t>(b);
    TOR(d, x, y);
}

template <typename V>
AICORE void Not(V &dst, V &a)
{
    auto d = As<int16_t>(dst), x = As<int16_t>(a);
    TNOT(d, x);
}

template <int N>
AICORE void Fill(Vector<uint8_t, N> &mask, bool value)
{
    auto words = As<int16_t>(mask);
    TEXPANDS(words, static_cast<int16_t>(value ? -1 : 0));
}

// Wraps wide lanes into the range of the narrower integer T.
template <typename T, typename Wide, int N>
AICORE void Wrap(Vector<Wide, N> &dst, Vector<Wide, N> &src)
{
    using Word = std::conditional_t<std::is_signed_v<T>, Wide, std::make_unsigned_t<Wide>>;
    constexpr Word kUnused = 8 * (sizeof(Wide) - sizeof(T));
    auto to = As<Word>(dst), from = As<Word>(src);
    TSHLS(to, from, kUnused);
    pipe_barrier(PIPE_V);
    TSHRS(to, to, kUnused);
}

// Floats round to even and overflow to infinity, and integers wrap. A float that becomes an integer is
// truncated; out of range any result will do, and A2/A3 has a single instruction only for saturating.
template <typename To, typename From, int N>
AICORE void Convert(Vector<To, N> &dst, Vector<From, N> &src)
{
    if constexpr (std::is_same_v<To, From>) {
        TMOV(dst, src);
    } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
        TCVT(dst, src, RoundMode::CAST_TRUNC, SaturationMode::ON);
    } else {
        TCVT(dst, src, RoundMode::CAST_RINT, SaturationMode::OFF);
    }
}

// Rounds float32 lanes to the nearest T.
template <typename T, int N>
AICORE void Round(Vector<float, N> &dst, Vector<float, N> &src, Vector<float, N> &scratch)
{
    auto narrow = VectorAt<T, N>(Address(scratch), src.GetValidCol());
    Convert(narrow, src);
    pipe_barrier(PIPE_V);
    Convert(dst, narrow);
}

// Numbers the lanes from 0. TCI runs on the scalar unit, so it writes one repeat and TADDS doubles that.
template <int N>
AICORE Vector<int32_t, N> NumberLanes(uint64_t address)
{
    auto head = VectorAt<int32_t, N>(address, 64);
    TCI<Vector<int32_t, N>, int32_t, 0>(head, 0);
    set_flag(PIPE_S, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_S, PIPE_V, EVENT_ID0);
    for (int done = 64; done < N; done *= 2) {
        auto low = VectorAt<int32_t, N>(address, done);
        auto high = VectorAt<int32_t, N>(address + done * sizeof(int32_t), done);
        TADDS(high, low, done);
        pipe_barrier(PIPE_V);
    }
    return VectorAt<int32_t, N>(address, N);
}

// Each lane's value of an index port, from the lane's number: row * pitch + column.
template <int N, int M>
AICORE void Index(Vector<int32_t, N> &dst, Vector<int32_t, N> &row, Vector<int32_t, M> &numbers, const Port &port,
                  const Frame &frame)
{
    auto lane = VectorAt<int32_t, N>(Address(numbers), dst.GetValidCol());
    const int64_t along = port.stride[kColumnAxis], across = port.stride[kRowAxis];
    int shift = 0;
    while (1 << shift < frame.pitch) ++shift;
    TSHRS(row, lane, shift);
    TMULS(dst, lane, static_cast<int32_t>(along));
    pipe_barrier(PIPE_V);
    TMULS(row, row, static_cast<int32_t>(across - along * frame.pitch));
    TADDS(dst, dst, static_cast<int32_t>(port.At(frame)));
    pipe_barrier(PIPE_V);
    TADD(dst, dst, row);
}

} // namespace opreg::isa
