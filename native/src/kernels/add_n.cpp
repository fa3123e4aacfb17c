#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

constexpr DTypes kTypes = kFloats | kInt32 | kInt64;

template <size_t kTerms>
struct Sum {
  template <class... V, class = std::enable_if_t<sizeof...(V) == kTerms>>
  auto operator()(V... terms) const {
    return (... + terms);
  }
};

void plan_add_n(Plan& p) {
  std::vector<View> terms = p.inputs();
  const DType dtype = same_dtype(terms, kTypes);
  const View y = p.output(0, same_shape(terms), dtype);
  // A long list goes four at a time into a running sum of the compute type. Only the last pass
  // writes y, which may be any of the terms.
  int first = 0, left = int(terms.size());
  if (left > 4) {
    const View sum = p.scratch(y.shape, compute_type(dtype));
    for (; left > 4; left -= 3) {
      map_views<kTypes>(p, {&terms[first], 4}, {sum}, Sum<4>());
      terms[first += 3] = sum;
    }
  }
  const Span<View> rest = {&terms[first], left};
  if (left == 1) copy(p, rest[0], y);
  if (left == 2) map_views<kTypes>(p, rest, {y}, Sum<2>());
  if (left == 3) map_views<kTypes>(p, rest, {y}, Sum<3>());
  if (left == 4) map_views<kTypes>(p, rest, {y}, Sum<4>());
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("add_n", "Adds a list of tensors, element by element, and rounds once.")
      .input("x", "The tensors, of one shape and dtype: floats, int32 or int64.", OPC_TENSOR_LIST)
      .output("y", "The sum.")
      .attr("N", 0, "The number of tensors, or 0 to count them.")
      .count_attr("N")
      .elementwise()
      .plan(plan_add_n);
}

}  // namespace opc::OPC_ISA
