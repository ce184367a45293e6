// Runs an entry point on one case's data: copies each tensor to the device and back, guard bytes included.
#pragma once
#include "call.h"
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

inline Call CallOf(gtest::Case &data, const std::vector<unsigned char *> &device)
{
    Call call{"", data.List("kept"), data.List("reduced"), {}, {}};
    for (const std::string &dtype : data.Words("dtypes")) call.dtypes += (call.dtypes.empty() ? "" : " ") + dtype;
    for (const std::string &name : data.Words("scalars")) call.scalars[name] = data.Number("scalar." + name);
    for (const std::string &name : data.Words("ports")) {
        const std::string key = "port." + name;
        Operand &port = call.ports[name];
        port = {nullptr, data.Integer(key + ".offset"), data.List(key + ".kept"), data.List(key + ".reduced")};
        if (!data.Has(key + ".tensor")) continue;
        const gtest::Tensor &tensor = data[data.Word(key + ".tensor")];
        port.data = device[&tensor - data.tensors.data()] + tensor.start;
    }
    return call;
}

inline void RunOnDevice(Entry entry, gtest::Case &data)
{
    const char *chosen = std::getenv("TILE_FWK_DEVICE_ID");
    [[maybe_unused]] const int device_id = chosen ? std::atoi(chosen) : 0;
    aclrtStream stream = nullptr;
    OPREG_ACL(aclrtSetDevice(device_id));
    OPREG_ACL(aclrtCreateStream(&stream));
    std::vector<unsigned char *> device;
    for (gtest::Tensor &tensor : data.tensors) {
        const size_t size = tensor.bytes.size();
        void *copy = nullptr;
        OPREG_ACL(aclrtMalloc(&copy, size, ACL_MEM_MALLOC_HUGE_FIRST));
        OPREG_ACL(aclrtMemcpy(copy, size, tensor.bytes.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
        device.push_back(static_cast<unsigned char *>(copy));
    }

#ifdef OPREG_TRACING
    const testing::TestInfo *test = testing::UnitTest::GetInstance()->current_test_info();
    const trace::Recording recording(std::string("../") + test->test_suite_name() + "." + test->name() + "/trace.txt");
#endif
    const Status status = entry(CallOf(data, device), stream);
    OPREG_ACL(aclrtSynchronizeStream(stream));

    for (size_t slot = 0; slot < device.size(); ++slot) {
        unsigned char *host = data.tensors[slot].bytes.data(), *copy = device[slot];
        const size_t size = data.tensors[slot].bytes.size();
        OPREG_ACL(aclrtMemcpy(host, size, copy, size, ACL_MEMCPY_DEVICE_TO_HOST));
        OPREG_ACL(aclrtFree(copy));
    }
    OPREG_ACL(aclrtDestroyStream(stream));
    OPREG_ACL(aclrtResetDevice(device_id));
    if (status == Status::kNoHostBfloat16) GTEST_SKIP() << "the host compiler has no bfloat16 (GCC 13 has)";
    ASSERT_TRUE(status == Status::kLaunched) << "the kernel was not generated for these dtypes";
}

// aclInit may be called once in a process.
class AclEnvironment : public testing::Environment {
    void SetUp() override { OPREG_ACL(aclInit(nullptr)); }
    void TearDown() override { OPREG_ACL(aclFinalize()); }
};
inline testing::Environment *const acl_environment = testing::AddGlobalTestEnvironment(new AclEnvironment);

} // namespace opreg::isa
