// The fixture of every kernel's tests. Its code is in kernel_test.cpp, so that it is compiled only once.
#pragma once

#include "../../opreg/kernel.h"
#include "../../opreg/launch.h"
#include "opreg_gtest.h"

namespace opreg {

class KernelTest : public gtest::CaseTest {
   protected:
    struct Instance {
        const char* variant;
        Launcher launch;
    };

    struct Step {
        int number;
        const char* parameters;  // the kernel's ports and scalars in order, with spaces between them
        std::vector<Instance> instances;
    };

    KernelTest(std::initializer_list<Step> steps);
    ~KernelTest() override;
    void Check();

   private:
    void Launch(gtest::Case& data) override;

    std::vector<Step> steps_;
};

}  // namespace opreg
