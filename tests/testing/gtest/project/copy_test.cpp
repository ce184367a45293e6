// Copies x to y, with the fault that the case asks for.
#include "opreg_gtest.h"

class COPY_Test : public opreg::gtest::CaseTest {
    void Launch(opreg::gtest::Case& data) override {
        const std::string fault = data.Word("fault");
        if (fault == "skip") GTEST_SKIP() << "no such type here";
        if (fault == "crash") std::abort();
        opreg::gtest::Tensor &x = data["x"], &y = data["y"];
        const std::vector<size_t> from = x.Places(), to = y.Places();
        for (size_t i = 0; i < to.size(); ++i) {
            if (fault == "tail" && y.Index(i).back() >= 8) continue;
            std::memmove(&y.bytes[to[i]], &x.bytes[from[i]], x.dtype.bytes);
        }
        if (fault == "overrun") y.bytes[to.back() + y.dtype.bytes] = x.bytes[from.back() + x.dtype.bytes];
        if (fault == "underrun") y.data<char>()[-1] = 0;
        if (fault == "input") x.data<char>()[1] ^= 1;
    }
};

TEST_F(COPY_Test, case_float_4x10) { Check(); }
OPREG_DERIVED_CASES(COPY_Test);
