// float16 and bfloat16 as storage types. They widen to float exactly, and round from it to nearest even.
#pragma once

#include <cstdint>
#include <cstring>

namespace opreg {

template <typename To, typename From>
To BitCast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// Drops the low `count` bits, with ties going to even.
constexpr uint32_t RoundOff(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

struct Float16 {
    uint16_t bits;

    Float16() = default;

    Float16(float value) {
        const uint32_t wide = BitCast<uint32_t>(value), magnitude = wide & 0x7fffffff;
        if (magnitude > 0x7f800000) {
            bits = 0x7e00;
        } else if (magnitude >= BitCast<uint32_t>(65536.0f)) {
            bits = 0x7c00;
        } else if (magnitude >= BitCast<uint32_t>(0x1p-14f)) {
            bits = RoundOff(magnitude - kBiasGap, 13);
        } else {
            // Floats just above 0.5 are as far apart as the subnormals, so the addition does the rounding.
            bits = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5f) - BitCast<uint32_t>(0.5f);
        }
        bits |= wide >> 16 & 0x8000;
    }

    operator float() const {
        const uint32_t magnitude = bits & 0x7fff, sign = uint32_t(bits & 0x8000) << 16;
        if (magnitude < 0x0400) return BitCast<float>(sign | BitCast<uint32_t>(magnitude * 0x1p-24f));
        return BitCast<float>(sign | ((magnitude << 13) + (magnitude < 0x7c00 ? kBiasGap : 2 * kBiasGap)));
    }

   private:
    static constexpr uint32_t kBiasGap = (127 - 15) << 23;
};

struct BFloat16 {
    uint16_t bits;

    BFloat16() = default;
    BFloat16(float value) : bits(value != value ? 0x7fc0 : RoundOff(BitCast<uint32_t>(value), 16)) {}
    operator float() const { return BitCast<float>(uint32_t(bits) << 16); }
};

}  // namespace opreg
