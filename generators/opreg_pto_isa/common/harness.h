// Runs an entry point on one case's data: copies each tensor to the device and back, guard bytes included.
#pragma once
#include "entry.h"
#include "opreg_gtest.h"

#ifdef __CPU_SIM
#include <pto/pto-inst.hpp>
// Some versions of the simulator define these calls as macros without a value.
#define OPREG_ACL(...) __VA_ARGS__
#else
#include "acl/acl.h"
#define OPREG_ACL(...) ASSERT_EQ(__VA_ARGS__, ACL_SUCCESS)
#endif

namespace opreg::isa {

constexpr const char *kAdvice = "; name one in OPREG_PTO_CXX";

// case.txt has a line for each: `tensor NAME`, `workspace`, `number WHOLE REAL` or `dims ...`.
// `device` has a copy of each tensor, and then the workspace.
inline std::vector<Argument> ArgumentsOf(gtest::Case &data, const std::vector<unsigned char *> &device)
{
    std::vector<Argument> arguments(data.Integer("arguments"));
    for (size_t k = 0; k < arguments.size(); ++k) {
        const std::vector<std::string> words = data.Words("argument." + std::to_string(k));
        Argument &argument = arguments[k];
        if (words[0] == "tensor") {
            const gtest::Tensor &tensor = data[words[1]];
            argument.data = device[&tensor - data.tensors.data()] + tensor.start;
        } else if (words[0] == "workspace") {
            argument.data = device.back();
        } else if (words[0] == "number") {
            argument = {nullptr, true, std::stoll(words[1]), std::strtod(words[2].c_str(), nullptr), {}};
        } else {
            for (size_t word = 1; word < words.size(); ++word) argument.dims.Append(std::stoll(words[word]));
            argument.whole = argument.dims.at[0];
        }
    }
    return arguments;
}

// The tests that run at once each get a device of their own, from CTest.
inline int DeviceId()
{
    const char *given = std::getenv("CTEST_RESOURCE_GROUP_0_BOARDS"), *chosen = std::getenv("TILE_FWK_DEVICE_ID");
    return given ? std::atoi(given + std::strlen("id:")) : chosen ? std::atoi(chosen) : 0;
}

inline void RunOnDevice(Entry entry, gtest::Case &data)
{
    aclrtStream stream = nullptr;
    OPREG_ACL(aclrtSetDevice(DeviceId()));
    OPREG_ACL(aclrtCreateStream(&stream));
    // All ones is NaN, and the last bytes are a guard.
    const size_t workspace_bytes = data.Integer("temporaries") * kTemporaryBytes;
    gtest::Bytes workspace(workspace_bytes + gtest::Tensor::kGuard, 0xff);
    std::vector<gtest::Bytes *> host;
    for (gtest::Tensor &tensor : data.tensors) host.push_back(&tensor.bytes);
    host.push_back(&workspace);
    std::vector<unsigned char *> device;
    for (gtest::Bytes *bytes : host) {
        void *copy = nullptr;
        const size_t size = bytes->size();
        unsigned char *original = bytes->data();
        OPREG_ACL(aclrtMalloc(&copy, size, ACL_MEM_MALLOC_HUGE_FIRST));
        OPREG_ACL(aclrtMemcpy(copy, size, original, size, ACL_MEMCPY_HOST_TO_DEVICE));
        device.push_back(static_cast<unsigned char *>(copy));
    }

#ifdef OPREG_TRACING
    const testing::TestInfo *test = testing::UnitTest::GetInstance()->current_test_info();
    const trace::Recording recording(std::string("../") + test->test_suite_name() + "." + test->name() + "/trace.txt");
#endif
    std::string dtypes;
    for (const std::string &dtype : data.Words("dtypes")) dtypes += (dtypes.empty() ? "" : " ") + dtype;
    std::vector<Argument> arguments = ArgumentsOf(data, device);
    arguments.emplace_back().data = stream;
    const Status status = entry(dtypes.c_str(), arguments.data());
    OPREG_ACL(aclrtSynchronizeStream(stream));

    for (size_t slot = 0; slot < device.size(); ++slot) {
        unsigned char *original = host[slot]->data(), *copy = device[slot];
        const size_t size = host[slot]->size();
        OPREG_ACL(aclrtMemcpy(original, size, copy, size, ACL_MEMCPY_DEVICE_TO_HOST));
        OPREG_ACL(aclrtFree(copy));
    }
    OPREG_ACL(aclrtDestroyStream(stream));
    OPREG_ACL(aclrtResetDevice(DeviceId()));
    if (status.error && !std::strcmp(status.error, kNoBfloat16)) GTEST_SKIP() << status.error << kAdvice;
    ASSERT_FALSE(status.error) << status.error;
    data.Ran(status.program);
    const auto intact = std::count(workspace.begin() + workspace_bytes, workspace.end(), 0xff);
    EXPECT_TRUE(size_t(intact) == gtest::Tensor::kGuard) << "the workspace was written past its end";
}

// aclInit may be called once in a process.
class AclEnvironment : public testing::Environment {
    void SetUp() override { OPREG_ACL(aclInit(nullptr)); }
    void TearDown() override { OPREG_ACL(aclFinalize()); }
};
inline testing::Environment *const acl_environment = testing::AddGlobalTestEnvironment(new AclEnvironment);

} // namespace opreg::isa
