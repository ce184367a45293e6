// The fixture of every kernel's tests. Its code is in kernel_test.cpp, so that it is compiled only once.
#pragma once

#include "../../opreg/kernel.h"
#include "../../opreg/launch.h"
#include "opreg_gtest.h"

namespace opreg {

class KernelTest : public gtest::CaseTest {
   protected:
    struct Instance {
        const char* dtypes;
        Launcher launch;
    };

    // `parameters` names the kernel's ports and scalars in order, with spaces between them.
    KernelTest(const char* parameters, std::initializer_list<Instance> instances);
    ~KernelTest() override;
    void Check();

   private:
    void Launch(gtest::Case& data) override;

    const char* parameters_;
    std::vector<Instance> instances_;
};

}  // namespace opreg
