// The arguments of an entry point, as opreg's dispatcher plans them. This is plain host C++.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace opreg::isa {

// A walk over one tensor, in elements. An index has no data: its offset at each point is the index.
struct Operand {
    void *data;
    int64_t offset;
    std::vector<int64_t> kept, reduced; // strides
};

struct Call {
    std::string dtypes;                 // of the spec's type variables, in order, with spaces between
    std::vector<int64_t> kept, reduced; // extents, outermost first; up to 8 of each
    std::map<std::string, Operand> ports;
    std::map<std::string, double> scalars;
};

enum class Status {
    kLaunched,
    kNoSuchDtypes,
    kNoHostBfloat16, // the simulator would take it for float16
};

using Entry = Status (*)(const Call &call, void *stream);

} // namespace opreg::isa
