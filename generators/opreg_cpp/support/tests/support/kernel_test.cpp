#include "kernel_test.h"

namespace opreg {
namespace {

Axes AxesOf(const gtest::Integers& values) { return Axes(values.data(), values.size()); }

Argument ArgumentOf(gtest::Case& data, const std::string& name) {
    const std::string scalar = "scalar." + name, port = "port." + name;
    Argument argument;
    if (data.Has(scalar)) {
        argument.integer = std::strtoll(data.Word(scalar).c_str(), nullptr, 10);
        argument.real = data.Number(scalar);
        return argument;
    }
    argument.axes = AxesOf(data.List(port + ".kept"));
    argument.reduced_axes = AxesOf(data.List(port + ".reduced"));
    if (data.Has(port + ".tensor")) {
        gtest::Tensor& tensor = data[data.Word(port + ".tensor")];
        argument.data = tensor.data<char>() + data.Integer(port + ".offset") * tensor.dtype.bytes;
        argument.is_float32 = tensor.dtype.bytes == sizeof(float);
    }
    return argument;
}

}  // namespace

KernelTest::KernelTest(const char* parameters, std::initializer_list<Instance> instances)
    : parameters_(parameters), instances_(instances) {}

KernelTest::~KernelTest() = default;

void KernelTest::Check() { CaseTest::Check(); }

void KernelTest::Launch(gtest::Case& data) {
    std::vector<Argument> arguments;
    for (const char* key : {"kept", "reduced"}) {
        if (const Axes extents = AxesOf(data.List(key)); extents.rank)
            arguments.push_back({nullptr, extents});
    }
    std::istringstream parameters(parameters_);
    for (std::string name; parameters >> name;) arguments.push_back(ArgumentOf(data, name));

    std::string dtypes;
    for (const std::string& dtype : data.Words("dtypes")) dtypes += (dtypes.empty() ? "" : " ") + dtype;
    for (const Instance& instance : instances_) {
        if (dtypes == instance.dtypes) return instance.launch(arguments.data());
    }
    FAIL() << "the kernel was not generated for " << dtypes;
}

}  // namespace opreg
