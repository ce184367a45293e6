// Force-included in simulator builds. Each instruction is written to the file of a Recording, and then
// runs as usual. opreg replays that file to check the synchronisation, which the simulator ignores.
#pragma once
#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

// On one thread the simulator never starts a worker, yet it compiles one for each instruction and tile type.
// Leaving out that call saves an eighth of the build.
#define PTO_CPU_MAX_THREADS 1u
#define emplace_back(...) clear()
#include <pto/cpu/parallel.hpp>
#undef emplace_back
#include <pto/pto-inst.hpp>

#define OPREG_TRACING
// Nothing here throws, and saying so spares the compiler a clean-up path for each tile at each call.
#undef AICORE
#define AICORE __attribute__((nothrow))
#define ENTER_CORE(core)                                 \
    pto::cpu_sim::ScopedExecutionContext block(core, 0); \
    ::opreg::trace::Print("core %d\n", core)

namespace opreg::trace {

inline FILE* file = nullptr;
inline std::string pending;                           // the line so far
inline std::unordered_map<std::string, int> numbers;  // of the lines that have been written out

struct Recording {
    explicit Recording(const std::string& path) { file = std::fopen(path.c_str(), "w"); }
    ~Recording() {
        if (file) std::fclose(file);
        file = nullptr;
        numbers.clear();
    }
};

// Loops issue the same lines millions of times, so one that comes again is written as its number.
AICORE inline void Print(const char* format, ...) {
    if (!file) return;
    char piece[512];
    va_list values;
    va_start(values, format);
    std::vsnprintf(piece, sizeof piece, format, values);
    va_end(values);
    pending += piece;
    if (pending.back() != '\n') return;
    const auto [entry, is_new] = numbers.try_emplace(pending, int(numbers.size()));
    if (is_new) {
        std::fputs(pending.c_str(), file);
    } else {
        std::fprintf(file, "%d\n", entry->second);
    }
    pending.clear();
}

inline const char* Name(pipe_t pipe) {
    const char* names[] = {"S", "V", "MTE1", "MTE2", "MTE3", "M", "ALL", "FIX"};
    return names[pipe];
}

// The buffers have one range of addresses here, each from a multiple of 16 MiB: the UB, L1, L0A, L0B and L0C.
inline ptrdiff_t AddressOf(pto::TileType buffer, void* data) {
    auto& memory = pto::NPUMemoryModel::Instance();
    const auto from = [&](int number, char* base) {
        return (number << 24) + (static_cast<char*>(data) - base);
    };
    if (buffer == pto::TileType::Mat) return from(1, memory.GetL1Base());
    if (buffer == pto::TileType::Left) return from(2, memory.GetL0ABase());
    if (buffer == pto::TileType::Right) return from(3, memory.GetL0BBase());
    return buffer == pto::TileType::Acc ? from(4, memory.GetL0CBase()) : from(0, memory.GetUBBase());
}

// Bit k of `written` is set if the instruction writes its k-th argument, and clear if it reads it.
template <typename T>
void Operand(T& operand, unsigned& written) {
    if constexpr (pto::is_tile_data_v<T>) {
        constexpr int kSize = sizeof(typename T::DType), kBytes = T::Numel * kSize;
        // TMATMUL would then expect padding that TEXTRACT did not give the left operand.
        if constexpr (T::Loc == pto::TileType::Right) PTO_CPU_ASSERT(!operand.GetKAligned());
        Print(" %c%td,", written & 1 ? 'w' : 'r', AddressOf(T::Loc, operand.data()));
        if constexpr (T::Loc == pto::TileType::Vec) {
            Print("%d,%d,%d,%d", int(operand.GetValidRow()), int(operand.GetValidCol()) * kSize,
                  T::Cols * kSize, kBytes);
        } else {  // The cube's tiles lie in blocks, so each counts as used whole.
            Print("1,%d,%d,%d", kBytes, kBytes, kBytes);
        }
    }
    written >>= 1;
}

template <typename Tile>
AICORE void Assign(Tile& tile, uint64_t address) {
    pto::TASSIGN(tile, address);
    tile.SetKAligned(true);  // as it may be on a board: headers before August 2026 leave it unset
}

// The place that issues an instruction. Its members shadow PTO-ISA's functions, and so compile once for
// each type of tile, where the originals are inlined into every call.
struct Site {
    const char* source;
    int line;

    template <typename... Operands>
    AICORE void Record(const char* name, const char* pipe, unsigned written, Operands&... operands) {
        Print("%s:%d %s %s", source, line, name, pipe);
        (Operand(operands, written), ...);
        Print("%c", '\n');
    }

    AICORE void Flag(const char* name, pipe_t from, pipe_t to, int event) {
        Print("%s:%d %s %s %s %d\n", source, line, name, Name(from), Name(to), event);
    }

    AICORE void Barrier(pipe_t pipe) { Record("pipe_barrier", Name(pipe), 0); }

    template <typename Tile>
    AICORE auto Lane(Tile& tile, int lane) {
        Record("GetValue", "S", 0b0, tile);
        return tile.GetValue(lane);
    }

    template <typename Tile, typename T, int Descending>
    AICORE void TCI(Tile& dst, T start) {
        Record("TCI", "S", 0b1, dst);
        pto::TCI<Tile, T, Descending>(dst, start);
    }

    template <typename Global, typename Tile>
    AICORE void TSTORE(Global& dst, Tile& src) {
        Record("TSTORE", Tile::Loc == pto::TileType::Acc ? "FIX" : "MTE3", 0b0, src);
        pto::TSTORE(dst, src);
    }

    template <typename Dst, typename Src>
    AICORE void OddLanes(Dst& dst, Src& src) {
        Record("TGATHER", "V", 0b1, dst, src);
        pto::TGATHER<Dst, Src, pto::MaskPattern::P1010>(dst, src);
    }

// On A2/A3 the scalar unit ends a reduction of integers, and writes its result.
#define OPREG_REDUCING(NAME)                                                       \
    template <typename Dst, typename Src, typename Tmp>                            \
    AICORE void NAME(Dst& dst, Src& src, Tmp& tmp) {                               \
        Record(#NAME, "V", 0b101, dst, src, tmp);                                  \
        if (std::is_integral_v<typename Dst::DType>) Record(#NAME, "S", 0b1, dst); \
        pto::NAME(dst, src, tmp);                                                  \
    }
    OPREG_REDUCING(TROWMAX)
    OPREG_REDUCING(TROWMIN)
    OPREG_REDUCING(TROWSUM)

#define OPREG_TRACED(NAME, PIPE, WRITTEN)           \
    template <typename... Operands>                 \
    AICORE void NAME(Operands&&... operands) {      \
        Record(#NAME, #PIPE, WRITTEN, operands...); \
        pto::NAME(operands...);                     \
    }
    OPREG_TRACED(TABS, V, 0b1)
    OPREG_TRACED(TADD, V, 0b1)
    OPREG_TRACED(TADDS, V, 0b1)
    OPREG_TRACED(TAND, V, 0b1)
    OPREG_TRACED(TAXPY, V, 0b1)
    OPREG_TRACED(TCMPS, V, 0b1)
    OPREG_TRACED(TCOLEXPAND, V, 0b1)
    OPREG_TRACED(TCVT, V, 0b1)
    OPREG_TRACED(TDIV, V, 0b1)
    OPREG_TRACED(TEXP, V, 0b1)
    OPREG_TRACED(TEXPANDS, V, 0b1)
    OPREG_TRACED(TGATHER, V, 0b1001)
    OPREG_TRACED(TLOG, V, 0b1)
    OPREG_TRACED(TMAX, V, 0b1)
    OPREG_TRACED(TMAXS, V, 0b1)
    OPREG_TRACED(TMIN, V, 0b1)
    OPREG_TRACED(TMINS, V, 0b1)
    OPREG_TRACED(TMOV, V, 0b1)
    OPREG_TRACED(TMUL, V, 0b1)
    OPREG_TRACED(TMULS, V, 0b1)
    OPREG_TRACED(TNOT, V, 0b1)
    OPREG_TRACED(TOR, V, 0b1)
    OPREG_TRACED(TPARTADD, V, 0b1)
    OPREG_TRACED(TPARTMAX, V, 0b1)
    OPREG_TRACED(TPARTMIN, V, 0b1)
    OPREG_TRACED(TPARTMUL, V, 0b1)
    OPREG_TRACED(TROWEXPAND, V, 0b1)
    OPREG_TRACED(TSEL, V, 0b1)
    OPREG_TRACED(TSHL, V, 0b1)
    OPREG_TRACED(TSHLS, V, 0b1)
    OPREG_TRACED(TSHR, V, 0b1)
    OPREG_TRACED(TSHRS, V, 0b1)
    OPREG_TRACED(TSQRT, V, 0b1)
    OPREG_TRACED(TSUB, V, 0b1)
    OPREG_TRACED(TLOAD, MTE2, 0b1)
    OPREG_TRACED(TEXTRACT, MTE1, 0b1)

// The simulator works out the place of each element of each product anew. Optimised, that is ten times
// faster.
#define OPREG_OPTIMISED(NAME)                                                   \
    template <typename... Operands>                                             \
    __attribute__((optimize("O2"), flatten)) void NAME(Operands&... operands) { \
        Record(#NAME, "M", 0b1, operands...);                                   \
        pto::NAME(operands...);                                                 \
    }
    OPREG_OPTIMISED(TMATMUL)
    OPREG_OPTIMISED(TMATMUL_ACC)
};

}  // namespace opreg::trace

#define OPREG_HERE \
    ::opreg::trace::Site { __FILE_NAME__, __LINE__ }
#undef set_flag
#undef wait_flag
#define set_flag(FROM, TO, EVENT) OPREG_HERE.Flag("set_flag", FROM, TO, EVENT)
#define wait_flag(FROM, TO, EVENT) OPREG_HERE.Flag("wait_flag", FROM, TO, EVENT)
#define pipe_barrier(PIPE) OPREG_HERE.Barrier(PIPE)
#define TASSIGN ::opreg::trace::Assign
#define ISSUER OPREG_HERE.  // for the instructions that nan.h wraps
#define READ_LANE OPREG_HERE.Lane
#define TAKE_ODD_LANES OPREG_HERE.OddLanes
#define TCI OPREG_HERE.TCI
#define TLOAD OPREG_HERE.TLOAD
#define TSTORE OPREG_HERE.TSTORE
#define TEXTRACT OPREG_HERE.TEXTRACT
#define TMATMUL OPREG_HERE.TMATMUL
#define TMATMUL_ACC OPREG_HERE.TMATMUL_ACC
#define TROWSUM OPREG_HERE.TROWSUM
#define TABS OPREG_HERE.TABS
#define TADD OPREG_HERE.TADD
#define TADDS OPREG_HERE.TADDS
#define TAND OPREG_HERE.TAND
#define TAXPY OPREG_HERE.TAXPY
#define TCMPS OPREG_HERE.TCMPS
#define TCOLEXPAND OPREG_HERE.TCOLEXPAND
#define TCVT OPREG_HERE.TCVT
#define TDIV OPREG_HERE.TDIV
#define TEXP OPREG_HERE.TEXP
#define TEXPANDS OPREG_HERE.TEXPANDS
#define TGATHER OPREG_HERE.TGATHER
#define TLOG OPREG_HERE.TLOG
#define TMOV OPREG_HERE.TMOV
#define TMUL OPREG_HERE.TMUL
#define TMULS OPREG_HERE.TMULS
#define TNOT OPREG_HERE.TNOT
#define TOR OPREG_HERE.TOR
#define TPARTADD OPREG_HERE.TPARTADD
#define TPARTMUL OPREG_HERE.TPARTMUL
#define TROWEXPAND OPREG_HERE.TROWEXPAND
#define TSEL OPREG_HERE.TSEL
#define TSHL OPREG_HERE.TSHL
#define TSHLS OPREG_HERE.TSHLS
#define TSHR OPREG_HERE.TSHR
#define TSHRS OPREG_HERE.TSHRS
#define TSQRT OPREG_HERE.TSQRT
#define TSUB OPREG_HERE.TSUB
