// The host's side of a kernel: lays tiles over a call's axes, and launches one block on each vector core.
#pragma once
#include <algorithm>
#include <stdexcept>

#include "call.h"
#include "transfer.h"

#if !defined(__CPU_SIM) && !defined(__COSTMODEL)
#include "acl/acl.h"
#endif

namespace opreg::isa {

#if defined(__CPU_SIM) || defined(__COSTMODEL)
// Before GCC 13 and C++23, PTO-ISA's headers make bfloat16_t another name for float16.
constexpr bool kHasBfloat16 = !std::is_same_v<bfloat16_t, half>;

// Two are enough to share out tiles, and leave each of them several trips through its buffers.
inline int VectorCores() { return 2; }
#else
constexpr bool kHasBfloat16 = true;

inline int VectorCores()
{
    int32_t device = 0;
    int64_t cores = 0;
    if (aclrtGetDevice(&device) != ACL_SUCCESS ||
        aclGetDeviceCapability(device, ACL_DEVICE_INFO_VECTOR_CORE_NUM, &cores) != ACL_SUCCESS) {
        throw std::runtime_error("no Ascend device is set");
    }
    return static_cast<int>(cores);
}
#endif

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A transfer moves rows of adjacent elements, so a tile's rows run along an axis on which every tensor is
// dense or broadcast. Where there is none, they run along a made-up axis and hold one element each.
class Tiling {
public:
    Tiling(const Call &call, int lanes, int line_lanes) : call_(call)
    {
        if (call.kept.size() > 8 || call.reduced.size() > 8) throw std::invalid_argument("more than 8 axes");
        for (int k = call.kept.size(); k--;) axes_.push_back({call.kept[k], false, k});
        for (int k = call.reduced.size(); k--;) axes_.push_back({call.reduced[k], true, k});
        const bool reduces = line_lanes > 0;
        axes_.push_back({1, false, kMadeUp});
        axes_.push_back({1, reduces, kMadeUp});

        Promote(kColumnAxis, [&](const Axis &axis) {
            // Reducing along rows keeps a short row on chip, so any dense reduced axis comes first.
            return !AllStrides(axis, 0, 1) ? -1 : axis.extent + (axis.reduced && axis.extent > 1 ? INT64_MAX / 2 : 0);
        });
        const Axis across = axes_[kColumnAxis];
        Promote(kRowAxis, [&](const Axis &axis) {
            if (axis.reduced != (reduces && !across.reduced)) return int64_t{-1};
            // A transfer's gap between rows is unsigned, and counts bytes in 32 bits.
            return AllStrides(axis, across.extent, INT32_MAX / 8, &across) ? axis.extent : 0;
        });
        Measure(lanes, line_lanes);
    }

    Walk walk{};

    Port Bind(const char *name) const
    {
        const Operand &operand = call_.ports.at(name);
        Port port{reinterpret_cast<uint64_t>(operand.data), operand.offset, {}};
        for (int k = 0; k < walk.axes; ++k) port.stride[k] = StrideOf(operand, axes_[k]);
        return port;
    }

    Scalar Read(const char *name) const
    {
        const double value = call_.scalars.at(name);
        return {static_cast<float>(value), value >= INT32_MIN && value <= INT32_MAX ? static_cast<int32_t>(value) : 0};
    }

private:
    static constexpr int kMadeUp = -1;

    struct Axis {
        int64_t extent;
        bool reduced;
        int position;
    };

    static int64_t StrideOf(const Operand &operand, const Axis &axis)
    {
        return axis.extent <= 1 ? 0 : (axis.reduced ? operand.reduced : operand.kept).at(axis.position);
    }

    // Whether each tensor's stride is 0 or in [low, high]. One that is broadcast `along` may go down to 1.
    bool AllStrides(const Axis &axis, int64_t low, int64_t high, const Axis *along = nullptr) const
    {
        for (const auto &named : call_.ports) {
            const int64_t stride = named.second.data ? StrideOf(named.second, axis) : 0;
            const int64_t least = along && StrideOf(named.second, *along) == 0 ? 1 : low;
            if (stride != 0 && (stride < least || stride > high)) return false;
        }
        return true;
    }

    // Moves the best of the remaining axes to `place`; among equals, the innermost.
    template <typename Merit>
    void Promote(int place, Merit merit)
    {
        const auto best = std::max_element(axes_.begin() + place, axes_.end(),
                                           [&](const Axis &a, const Axis &b) { return merit(a) < merit(b); });
        std::rotate(axes_.begin() + place, best, best + 1);
    }

    void Measure(int lanes, int line_lanes)
    {
        const Axis across = axes_[kColumnAxis], down = axes_[kRowAxis];
        // A line has a lane for each column, or kMinPitch for each row. Sums down columns need tall tiles.
        const int widest = down.reduced ? 128 : lanes, tallest = across.reduced ? line_lanes / kMinPitch : lanes;
        const auto rows = [&](int pitch) { return std::min(lanes / pitch, tallest); };
        const auto tiles = [&](int pitch) { return CeilDiv(across.extent, pitch) * CeilDiv(down.extent, rows(pitch)); };
        walk.pitch = kMinPitch;
        for (int pitch : {128, 512, lanes}) {
            const bool better = across.reduced ? walk.pitch < across.extent : tiles(pitch) <= tiles(walk.pitch);
            if (pitch <= widest && walk.pitch < across.extent && better) walk.pitch = pitch;
        }
        walk.axes = axes_.size();
        for (int k = 0; k < walk.axes; ++k) {
            walk.extent[k] = axes_[k].extent;
            walk.reduced[k] = axes_[k].reduced;
            walk.step[k] = k == kColumnAxis ? walk.pitch : k == kRowAxis ? rows(walk.pitch) : 1;
        }
        // Lower tiles keep more cores busy.
        const int cores = VectorCores();
        while (!down.reduced && walk.step[kRowAxis] > 1 && Count(false) < cores) walk.step[kRowAxis] /= 2;
        walk.bands = Count(false);
        walk.chunks = Count(true);
        walk.cores = std::min<int64_t>(cores, walk.bands);
    }

    int64_t Count(bool reduced) const
    {
        int64_t count = 1;
        for (int k = 0; k < walk.axes; ++k) {
            if (walk.reduced[k] == reduced) count *= CeilDiv(walk.extent[k], walk.step[k]);
        }
        return count;
    }

    const Call &call_;
    std::vector<Axis> axes_;
};

#if defined(__CPU_SIM) || defined(__COSTMODEL)
template <typename Arguments>
Status Simulate(void (*kernel)(Walk, Arguments), const Call &call, const Walk &walk, const Arguments &args)
{
    if (!kHasBfloat16 && call.dtypes.find("bfloat16") != std::string::npos) return Status::kNoHostBfloat16;
#ifdef __CPU_SIM
    for (int core = 0; core < walk.cores; ++core) {
        cpu_sim::ScopedExecutionContext block(core, 0);
#ifdef OPREG_TRACING
        trace::Print("core %d\n", core);
#endif
        kernel(walk, args);
    }
#endif
    return Status::kLaunched;
}
#define OPREG_LAUNCH(...) return Simulate(__VA_ARGS__, call, tiling.walk, args)
#else
#define OPREG_LAUNCH(...)                                                                         \
    do {                                                                                          \
        if (tiling.walk.cores > 0) __VA_ARGS__<<<tiling.walk.cores, nullptr, stream>>>(tiling.walk, args); \
        return Status::kLaunched;                                                                 \
    } while (false)
#endif

} // namespace opreg::isa
