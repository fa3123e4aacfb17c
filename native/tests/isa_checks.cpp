// The vector layer and the scheduler's features, compiled once for each instruction set. As with
// kernels, nothing here may run before the CPU is known, so test_isa.cpp calls these functions.
#include <cmath>

#include "isa/elementwise.h"
#include "support.h"

namespace opc::OPC_ISA {
namespace {

using test::run_planner;
using test::Tensor;
using Values = std::vector<double>;

bool same(double a, double b) {
  return a != a ? b != b : a == b && std::signbit(a) == std::signbit(b);
}

template <class T>
void check_rounding() {
  const T whole = 1 / std::numeric_limits<T>::epsilon();
  for (T size : {T(0), T(0.3), T(0.5), T(1.5), T(2.5), T(7.9), whole - T(0.5), whole + 1, T(1e30),
                 T(kInfinity), T(kNaN)}) {
    for (T x : {size, -size}) {
      const auto v = splat<Vec<T>>(x);
      CHECK(same(rint(v)[1], std::rint(x)) && same(trunc(v)[1], std::trunc(x)));
      CHECK(same(floor(v)[1], std::floor(x)) && same(ceil(v)[1], std::ceil(x)));
      CHECK(same(sqrt(v)[1], std::sqrt(x)) && same(abs(v)[1], size));
      CHECK(same(fma(v, v, -(v * v))[1], std::fma(x, x, -(x * x))));
    }
  }
}

// Every 16-bit code, and the floats around every midpoint between two codes, against the scalar
// conversions through float64, which share no code with the vector ones.
template <class T>
void check_sixteen_bits() {
  const auto exact = [](T code) {
    double value;
    converter(kDTypeOf<T>, kFloat64)(&code, &value, 1);
    return value;
  };
  const Converter from_double = converter(kFloat64, kDTypeOf<T>);
  [[maybe_unused]] const volatile double zero = 0;
  for (int code = 0; code < 0x10000; ++code) {
    const T here = {uint16_t(code)};
    CHECK(same(load_first(&here, 1)[0], exact(here)));
    const double above = exact({uint16_t(code + 1)}), below = exact({uint16_t(code - 1)});
    const double gap = std::isinf(above) ? exact(here) - below : above - exact(here);
    const int32_t middle = std::is_same_v<T, BFloat16>
                               ? code << 16 | 0x8000
                               : bit_cast<int32_t>(float(exact(here) + gap / 2));
    for (int32_t pattern : {middle - 1, middle, middle + 1, code << 16, code << 16 | 1}) {
      const F32 v = (F32)splat<I32>(pattern);
      const double value = v[0];
      T expected, got[2 * kLanes<float>];
      from_double(&value, &expected, 1);
      store(got, v);
      CHECK(same(exact(got[kLanes<float> - 1]), exact(expected)));
      if constexpr (std::is_same_v<T, BFloat16>) {
        // It sees a NaN that bfloat16 cannot hold only after arithmetic, which makes it quiet.
        const F32 result = pattern & 0xffff ? splat<F32>(float(value + zero)) : v;
        store_even_odd(got, result, -result);
        CHECK(same(exact(got[2]), exact(expected)) && same(exact(got[3]), -exact(expected)));
      }
    }
  }
}

Values cast(DType from, const Values& values, DType to) {
  const test::Dims shape = {int64_t(values.size())};
  Tensor x(from, shape, {}, values), y(to, shape, {-2});
  run_planner([](Plan& p) { copy(p, p.input(0), p.output(0, p.input(0).shape, p.given_dtype(0))); },
              {&x}, {&y});
  return y.values();
}

void plan_add(Plan& p) {
  map<kFloats | kFloat64 | kIntegers | kBool>(
      p, [](auto a, auto b) { return a + b; }, kBroadcast | kMixedFloats);
}

}  // namespace

void check_vectors() {
  check_rounding<float>();
  check_rounding<double>();
  I32 index = {};
  for (int i = 0; i < kLanes<int32_t>; ++i) index[i] = i;
  const int last = kLanes<int32_t> - 1;
  CHECK(sum_lanes(index) == last * (last + 1) / 2 && abs(-index)[last] == last);
  CHECK(any(index == last) && !any(index > last) && all(index <= last) && !all(index < last));
  CHECK(abs(splat<U64>(UINT64_MAX))[0] == UINT64_MAX && abs(splat<I32>(INT32_MIN))[0] == INT32_MIN);
  const F32 nan = splat<F32>(kNaN), one = splat<F32>(1);
  CHECK(min(nan, one)[0] == 1 && std::isnan(minimum(nan, one)[0]) &&
        std::isnan(maximum(one, nan)[0]));
  Tensor three(kFloat16, {3}, {}, {1, 2, 3});
  const F32 tail = load_first(reinterpret_cast<Float16*>(three.at(0)), 3, -1);
  CHECK(tail[2] == 3 && tail[3] == -1);
}

void check_conversions() {
  check_sixteen_bits<Float16>();
  check_sixteen_bits<BFloat16>();
  CHECK(cast(kFloat32, {65519, 65520, 0x1p-25, 0x3p-25}, kFloat16) ==
        Values{65504, HUGE_VAL, 0, 0x1p-23});
  CHECK(cast(kFloat32, {464, 17, 19, 0x1p-9}, kFloat8E4M3) == Values{448, 16, 20, 0x1p-9});
  CHECK(std::isnan(cast(kFloat32, {465}, kFloat8E4M3)[0]));
  CHECK(cast(kFloat16, {57344, 61440, 9}, kFloat8E5M2) == Values{57344, HUGE_VAL, 8});
  CHECK(cast(kFloat32, {-1.9, 1e20, -1e20, NAN}, kInt32) == Values{-1, INT32_MAX, INT32_MIN, 0});
  CHECK(cast(kInt64, {257, -1}, kUInt8) == Values{1, 255});
  CHECK(cast(kBFloat16, {-0.0, 0.25, NAN}, kBool) == Values{0, 1, 1});
  // Each lies just above a midpoint, by less than a wider float would keep.
  CHECK(cast(kFloat64, {1 + 0x1p-11 + 0x1p-40}, kFloat16) == Values{1 + 0x1p-10});
  const int64_t large = (int64_t{257} << 52) + 1;
  Tensor rounded(kBFloat16, {});
  converter(kInt64, kBFloat16)(&large, rounded.at(0), 1);
  CHECK(rounded.get(0) == 0x1p52 * 258);
  for (DTypes from = 1; from & kAnyDType; from *= 2) {
    for (DTypes to = 1; to & kAnyDType; to *= 2) {
      const double six = (from | to) & kBool ? 1 : 6;
      CHECK(cast(DType(from), {0, 1, 6}, DType(to)) == Values{0, 1, six});
    }
  }
}

void check_broadcasting_and_mixed_dtypes() {
  for (int64_t cols : {3, 300}) {
    Tensor a(kFloat16, {9, 1}), b(kFloat32, {cols}), y(kFloat32, {9, cols});
    run_planner(plan_add, {&a.fill(1), &b.fill(2)}, {&y});
    for (int64_t i = 0; i < y.count(); ++i) CHECK(y.get(i) == a.get(i / cols) + b.get(i % cols));
  }
  const auto sum = [](DType dtype, double first, double second) {
    Tensor a(dtype, {}, {}, {first}), b(dtype, {}, {}, {second}), y(dtype, {});
    run_planner(plan_add, {&a, &b}, {&y});
    return y.get(0);
  };
  CHECK(sum(kInt8, 127, 1) == -128 && sum(kUInt32, UINT32_MAX, 2) == 1 && sum(kBool, 1, 1) == 1);
  CHECK(sum(kInt64, 0x1p62, 0x1p62) == -0x1p63 && sum(kFloat64, 1, 0x1p-50) == 1 + 0x1p-50);
}

void check_bool_operands_and_parameters() {
  constexpr DTypes kSet = kFloats | kFloat64 | kInt8 | kInt64;
  for (DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kInt64}) {
    const test::Dims shape = {70, 67};
    Tensor a(dtype, shape, {1, 70}), b(dtype, shape), less(kBool, shape), y(dtype, shape);
    Tensor factor(kFloat32, {1}, {}, {3});
    run_planner([](Plan& p) { map<kSet>(p, [](auto l, auto r) { return as_bool(l < r); }); },
                {&a.fill(1), nullptr, &b.fill(2)}, {&less});
    const auto choose = [](Plan& p) {
      const View out = p.output(0, p.input(1).shape, p.input(1).dtype), parameter = p.input(3);
      map_views_with<kSet>(p, {p.input(0), p.input(1), p.input(2)}, {out}, [=](const Run& run) {
        const int32_t k = scalar<int32_t>(run, parameter);
        return [k](auto c, auto l, auto r) { return select(c != 0, l, r) * splat<decltype(l)>(k); };
      });
    };
    run_planner(choose, {&less, &a, &b, &factor}, {&y});
    for (int64_t i = 0; i < y.count(); ++i) {
      CHECK(*less.at(i) == (a.get(i) < b.get(i)) && y.get(i) == 3 * std::fmin(a.get(i), b.get(i)));
    }
  }
}

}  // namespace opc::OPC_ISA
