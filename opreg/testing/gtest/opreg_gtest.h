// GoogleTest support for generated kernels: loads a case's data, and judges what a kernel wrote.
//
// A case lies in ../<Suite>.<case>/. Each output element has an acceptance interval (lower.bin, upper.bin)
// and may or may not be NaN (nan.bin). Outputs start poisoned, and every tensor lies between guard bytes.
#ifndef OPREG_GTEST_H
#define OPREG_GTEST_H

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace opreg::gtest {

using Bytes = std::vector<unsigned char>;
using Integers = std::vector<int64_t>;

// A dtype, as far as judging needs one. Elements are handled as bits, so no half type is needed.
struct Dtype {
    int bytes;
    bool is_signed;
    int fraction_bits;  // 0 for integers

    static Dtype Named(const std::string& name) {
        static const std::map<std::string, Dtype> known = {
            {"bool", {1, false, 0}},    {"uint8", {1, false, 0}},   {"int8", {1, true, 0}},
            {"int16", {2, true, 0}},    {"int32", {4, true, 0}},    {"int64", {8, true, 0}},
            {"float16", {2, true, 10}}, {"bfloat16", {2, true, 7}}, {"float32", {4, true, 23}}};
        return known.at(name);
    }

    // An element's place among the dtype's values. Neighbouring floats are 1 apart, and -0 comes before +0.
    int64_t Ordinal(const unsigned char* element) const {
        uint64_t bits = 0;
        std::memcpy(&bits, element, bytes);
        if (!is_signed) return bits;
        const int unused = 64 - 8 * bytes;
        const int64_t value = static_cast<int64_t>(bits << unused) >> unused;
        return fraction_bits && value < 0 ? value ^ Largest() : value;
    }

    bool IsNan(int64_t ordinal) const { return fraction_bits && Magnitude(ordinal) > Infinity(); }

    std::string Show(int64_t ordinal) const {
        if (!fraction_bits) return std::to_string(ordinal);
        if (IsNan(ordinal)) return "nan";
        const int64_t one = int64_t{1} << fraction_bits, magnitude = Magnitude(ordinal);
        const int exponent = magnitude / one, bias = Infinity() / one / 2;
        const double value =
            std::ldexp(magnitude % one + (exponent ? one : 0), std::max(exponent, 1) - bias - fraction_bits);
        char text[32];
        std::snprintf(text, sizeof text, "%s%.9g", ordinal < 0 ? "-" : "",
                      magnitude == Infinity() ? HUGE_VAL : value);
        return text;
    }

   private:
    static int64_t Magnitude(int64_t ordinal) { return ordinal < 0 ? ~ordinal : ordinal; }
    int64_t Largest() const { return (int64_t{1} << (8 * bytes - 1)) - 1; }
    int64_t Infinity() const { return Largest() >> fraction_bits << fraction_bits; }
};

// One tensor's memory. To run on a device, copy all of `bytes` there and back; the tensor is at `start`.
struct Tensor {
    static constexpr size_t kGuard = 4096;

    std::string name;
    Dtype dtype;
    Integers shape, strides;
    Bytes bytes;
    size_t start;

    template <typename T = void>
    T* data() {
        return reinterpret_cast<T*>(bytes.data() + start);
    }

    int64_t Count() const {
        int64_t count = 1;
        for (int64_t extent : shape) count *= extent;
        return count;
    }

    Integers Index(int64_t element) const {
        Integers index(shape.size());
        for (size_t axis = shape.size(); axis--; element /= shape[axis]) index[axis] = element % shape[axis];
        return index;
    }

    // Where each element lies in `bytes`, in row-major order.
    std::vector<size_t> Places() const {
        std::vector<size_t> places(Count(), start);
        size_t filled = !places.empty();
        for (size_t axis = shape.size(); axis--; filled *= shape[axis]) {
            const int64_t step = strides[axis] * dtype.bytes;
            for (size_t i = filled; i < filled * shape[axis]; ++i) places[i] = places[i - filled] + step;
        }
        return places;
    }
};

// The running test's case: its tensors, and the arguments in its case.txt.
class Case {
   public:
    explicit Case(std::string folder) : folder_(std::move(folder)) {
        std::ifstream file(folder_ + "/case.txt");
        if (!file) throw std::runtime_error(folder_ + " has no data; `opreg test` writes it");
        for (std::string key, value; file >> key && std::getline(file, value);) fields_[key] = value;
        for (const std::string& name : Words("inputs")) LoadInput(name);
        for (const std::string& name : Words("outputs")) LoadOutput(name);
        before_ = tensors;
    }

    std::vector<Tensor> tensors;  // the inputs in order, then the outputs that do not overwrite one

    Tensor& operator[](const std::string& name) { return tensors[slots_.at(name)]; }
    bool Has(const std::string& key) const { return fields_.count(key); }
    std::string Word(const std::string& key) const { return Words(key).at(0); }
    int64_t Integer(const std::string& key) const { return std::stoll(Word(key)); }
    double Number(const std::string& key) const { return std::strtod(Word(key).c_str(), nullptr); }

    Integers List(const std::string& key) const {
        Integers values;
        for (const std::string& word : Words(key)) values.push_back(std::stoll(word));
        return values;
    }

    std::vector<std::string> Words(const std::string& key) const {
        if (!Has(key)) throw std::runtime_error(folder_ + "/case.txt has no " + key);
        std::istringstream line(fields_.at(key));
        std::vector<std::string> words;
        for (std::string word; line >> word;) words.push_back(word);
        return words;
    }

    // Tells which program the kernel took. Each program has cases, so if all pass then every program has run.
    void Ran(std::string program) { ran_ = std::move(program); }

    // Writes output.bin, and passes if every element is in its interval and no other byte has changed.
    testing::AssertionResult Judge() const {
        std::string faults;
        if (Has("program") && fields_.at("program") != " " + ran_)
            faults += "the" + fields_.at("program") + " program was to run, but " + ran_ + " did\n";
        std::vector<Tensor> expected = before_;
        for (const Output& output : outputs_) {
            const Tensor& tensor = tensors[output.slot];
            Bytes got;
            for (size_t place : tensor.Places()) {
                got.insert(got.end(), &tensor.bytes[place], &tensor.bytes[place] + tensor.dtype.bytes);
                std::memcpy(&expected[output.slot].bytes[place], &tensor.bytes[place], tensor.dtype.bytes);
            }
            std::ofstream(folder_ + "/output" + output.suffix, std::ios::binary)
                .write(reinterpret_cast<const char*>(got.data()), got.size());
            faults += ExplainValues(output, got);
        }
        for (size_t slot = 0; slot < tensors.size(); ++slot)
            faults += ExplainStray(tensors[slot], expected[slot]);
        if (faults.empty()) return testing::AssertionSuccess();
        return testing::AssertionFailure() << "\n"
                                           << faults << "repeat with:" << fields_.at("repeat") << "\n";
    }

   private:
    struct Intervals {
        Dtype dtype;
        Bytes lower, upper, nan;

        int64_t Lower(int64_t i) const { return dtype.Ordinal(&lower[i * dtype.bytes]); }
        int64_t Upper(int64_t i) const { return dtype.Ordinal(&upper[i * dtype.bytes]); }

        // How many values of the dtype lie between `element` and the interval of element i.
        uint64_t Miss(int64_t i, const unsigned char* element) const {
            const int64_t got = dtype.Ordinal(element), low = Lower(i), high = Upper(i);
            if (dtype.IsNan(got)) return nan[i] ? 0 : UINT64_MAX;
            if (low > high) return UINT64_MAX;
            return got < low ? uint64_t(low) - got : got > high ? uint64_t(got) - high : 0;
        }
    };

    struct Output {
        std::string name, suffix;
        size_t slot;
        std::vector<Intervals> allowed;  // the formula's, and in a few cases those of the true result

        uint64_t Miss(int64_t i, const unsigned char* element) const {
            const uint64_t miss = allowed.front().Miss(i, element);
            return miss && !allowed.back().Miss(i, element) ? 0 : miss;
        }
    };

    static std::string Key(const std::string& tensor, const std::string& field) {
        return "tensor." + tensor + "." + field;
    }

    Bytes Read(const std::string& name, size_t size) const {
        std::ifstream file(folder_ + "/" + name, std::ios::binary | std::ios::ate);
        Bytes bytes(size);
        if (!file || size_t(file.tellg()) != size ||
            !file.seekg(0).read(reinterpret_cast<char*>(bytes.data()), size)) {
            throw std::runtime_error(folder_ + "/" + name + " must hold " + std::to_string(size) + " bytes");
        }
        return bytes;
    }

    // All ones is NaN in every float type, so a guard that is read spoils the result.
    Tensor& Allocate(const std::string& name) {
        const Dtype dtype = Dtype::Named(Word(Key(name, "dtype")));
        slots_[name] = tensors.size();
        tensors.push_back({name, dtype, List(Key(name, "shape")), List(Key(name, "strides")),
                           Bytes(Integer(Key(name, "span")) * dtype.bytes + 2 * Tensor::kGuard, 0xff),
                           Tensor::kGuard + Integer(Key(name, "offset")) * dtype.bytes});
        return tensors.back();
    }

    void LoadInput(const std::string& name) {
        Tensor& tensor = Allocate(name);
        const Bytes data =
            Read("input" + std::to_string(tensors.size()) + ".bin", tensor.bytes.size() - 2 * Tensor::kGuard);
        std::copy(data.begin(), data.end(), tensor.bytes.begin() + Tensor::kGuard);
    }

    void LoadOutput(const std::string& name) {
        const bool in_place = Has(Key(name, "overwrites"));
        if (in_place) slots_[name] = slots_.at(Word(Key(name, "overwrites")));
        Tensor& tensor = in_place ? (*this)[name] : Allocate(name);
        const std::string suffix = (outputs_.empty() ? "" : std::to_string(outputs_.size() + 1)) + ".bin";
        const size_t size = tensor.Count() * tensor.dtype.bytes;
        const auto intervals = [&](const std::string& prefix) -> Intervals {
            return {tensor.dtype, Read(prefix + "lower" + suffix, size), Read(prefix + "upper" + suffix, size),
                    Read(prefix + "nan" + suffix, tensor.Count())};
        };
        outputs_.push_back({name, suffix, slots_[name], {intervals("")}});
        if (Has(Key(name, "has_true"))) outputs_.back().allowed.push_back(intervals("true_"));
        if (!in_place) Poison(outputs_.back(), tensor);
    }

    // The guards differ from the inputs', or copying past the end of both would go unnoticed.
    static void Poison(const Output& output, Tensor& tensor) {
        std::fill(tensor.bytes.begin(), tensor.bytes.end(), 0xa5);
        int64_t i = 0;
        for (size_t place : tensor.Places()) {
            if (!output.Miss(i++, &tensor.bytes[place]))
                std::memset(&tensor.bytes[place], 0x5a, tensor.dtype.bytes);
        }
    }

    static std::string ExplainStray(const Tensor& tensor, const Tensor& expected) {
        if (tensor.bytes == expected.bytes) return "";
        const size_t at =
            std::mismatch(tensor.bytes.begin(), tensor.bytes.end(), expected.bytes.begin()).first -
            tensor.bytes.begin();
        const size_t end = tensor.bytes.size() - Tensor::kGuard;
        if (at < Tensor::kGuard) return tensor.name + ": written before its start\n";
        if (at >= end) return tensor.name + ": written past its end\n";
        return tensor.name + ": changed at byte " + std::to_string(at - Tensor::kGuard) +
               ", which is no output's\n";
    }

    // The element of `input` that lines up with an element of `output`, if the two line up at all.
    bool LinedUp(const Output& output, const std::string& input, int64_t element, int64_t* ordinal) const {
        const std::string key = Key(output.name, "along." + input);
        if (!Has(key)) return false;
        const Tensor& tensor = before_[slots_.at(input)];
        const Integers index = before_[output.slot].Index(element), strides = List(key);
        size_t place = tensor.start;
        for (size_t axis = 0; axis < index.size(); ++axis)
            place += index[axis] * strides[axis] * tensor.dtype.bytes;
        *ordinal = tensor.dtype.Ordinal(&tensor.bytes[place]);
        return true;
    }

    std::string ExplainValues(const Output& output, const Bytes& got) const {
        const Tensor& tensor = before_[output.slot];
        const Dtype& dtype = tensor.dtype;
        Integers wrong;
        int64_t worst = 0;
        uint64_t worst_miss = 0;
        for (int64_t i = 0, count = tensor.Count(); i < count; ++i) {
            const uint64_t miss = output.Miss(i, &got[i * dtype.bytes]);
            if (miss) wrong.push_back(i);
            if (miss > worst_miss) worst = i, worst_miss = miss;
        }
        if (wrong.empty()) return "";

        std::ostringstream text;
        text << output.name << ": " << wrong.size() << " of " << tensor.Count() << " elements are wrong";
        text << Pattern(output, got, wrong) << "\n  worst: " << output.name << "[";
        const char* comma = "";
        for (int64_t i : tensor.Index(worst)) text << comma << i, comma = ", ";
        text << "] = " << dtype.Show(dtype.Ordinal(&got[worst * dtype.bytes])) << ", allowed ";
        const Intervals& formula = output.allowed.front();
        const int64_t low = formula.Lower(worst), high = formula.Upper(worst);
        if (low <= high) text << "[" << dtype.Show(low) << ", " << dtype.Show(high) << "]";
        if (formula.nan[worst]) text << (low <= high ? " or nan" : "nan");
        for (const std::string& input : Words("inputs")) {
            int64_t value;
            if (LinedUp(output, input, worst, &value))
                text << "; " << input << " = " << tensors[slots_.at(input)].dtype.Show(value);
        }
        return text.str() + "\n";
    }

    // What the wrong elements have in common.
    std::string Pattern(const Output& output, const Bytes& got, const Integers& wrong) const {
        const Tensor& tensor = before_[output.slot];
        const std::vector<size_t> places = tensor.Places();
        const int size = tensor.dtype.bytes;
        const auto all = [&](auto holds) { return std::all_of(wrong.begin(), wrong.end(), holds); };
        std::string pattern;
        if (all([&](int64_t i) { return !std::memcmp(&got[i * size], &tensor.bytes[places[i]], size); })) {
            pattern += ", never written";
        }
        for (const std::string& input : Words("inputs")) {
            const Dtype& dtype = tensors[slots_.at(input)].dtype;
            int64_t value;
            if (all([&](int64_t i) { return LinedUp(output, input, i, &value) && dtype.IsNan(value); })) {
                pattern += ", only where " + input + " is NaN";
            }
        }
        for (size_t axis = 0; axis < tensor.shape.size() && wrong.size() > 1; ++axis) {
            int64_t first = INT64_MAX, last = 0;
            for (int64_t i : wrong) {
                const int64_t at = tensor.Index(i)[axis];
                first = std::min(first, at), last = std::max(last, at);
            }
            if (2 * (last - first + 1) > tensor.shape[axis]) continue;
            pattern += last + 1 == tensor.shape[axis]
                           ? ", only the last " + std::to_string(last + 1 - first)
                           : ", only " + std::to_string(first) + " to " + std::to_string(last);
            pattern += " of axis " + std::to_string(axis);
        }
        return pattern;
    }

    std::string folder_;
    std::string ran_ = "none";
    std::map<std::string, std::string> fields_;
    std::map<std::string, size_t> slots_;
    std::vector<Output> outputs_;
    std::vector<Tensor> before_;
};

// The base of an op's fixture. `Launch` runs the kernel on the case's tensors, and may call GTEST_SKIP.
class CaseTest : public testing::Test {
   protected:
    virtual void Launch(Case& data) = 0;

    void Check() {
        const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
        Case data(std::string("../") + test->test_suite_name() + "." + test->name());
        if (data.Has("raises")) {  // an index is out of range
            EXPECT_THROW(Launch(data), std::out_of_range);
            return;
        }
        Launch(data);
        if (IsSkipped()) return;
        EXPECT_TRUE(data.Judge());
    }
};

// Adds a test for each case in ../<suite>.cases that no TEST_F has named.
inline bool RegisterCases(const char* suite, void (*add)(const char* name)) {
    const testing::UnitTest& all = *testing::UnitTest::GetInstance();
    std::vector<std::string> named;
    for (int s = 0; s < all.total_test_suite_count(); ++s) {
        const testing::TestSuite& tests = *all.GetTestSuite(s);
        if (std::strcmp(tests.name(), suite)) continue;
        for (int t = 0; t < tests.total_test_count(); ++t) named.push_back(tests.GetTestInfo(t)->name());
    }
    std::ifstream listed(std::string("../") + suite + ".cases");
    for (std::string name; listed >> name;) {
        if (std::find(named.begin(), named.end(), name) == named.end()) add(name.c_str());
    }
    return true;
}

template <typename Fixture>
class DerivedCase : public Fixture {
    void TestBody() override { this->Check(); }
};

}  // namespace opreg::gtest

// Follows a fixture's last TEST_F. The derived cases depend on the tier, so they are found at run time.
#define OPREG_DERIVED_CASES(Fixture)                                                                    \
    [[maybe_unused]] static const bool Fixture##_derived =                                              \
        opreg::gtest::RegisterCases(#Fixture, [](const char* name) {                                    \
            testing::RegisterTest(#Fixture, name, nullptr, nullptr, __FILE__, __LINE__,                 \
                                  []() -> Fixture* { return new opreg::gtest::DerivedCase<Fixture>; }); \
        })

#endif  // OPREG_GTEST_H
