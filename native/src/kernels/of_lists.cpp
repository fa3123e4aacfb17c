// The sum, the extremes and the mean of a list of tensors.
#include "isa/elementwise.h"
#include "kernels/constant.h"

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

// Folds the list three at a time, with `last` for the final three. Only that pass writes y, which
// may be any of the terms. `neutral` fills up a list of the wrong length.
template <DTypes kSet, class F>
void fold_list(Plan& p, const View& neutral, F step, F last) {
  std::vector<View> terms = p.inputs();
  const DType dtype = same_dtype(terms, kSet);
  const View y = p.output(0, broadcast_shape(terms), dtype);
  while (terms.size() < 3 || terms.size() % 2 == 0) terms.push_back(neutral);
  const View running = terms.size() > 3 ? p.scratch(y.shape, compute_type(dtype)) : y;
  for (size_t first = 0; first + 3 < terms.size(); terms[first += 2] = running) {
    map_views<kSet>(p, {&terms[first], 3}, {running}, step);
  }
  map_views<kSet>(p, {&terms[terms.size() - 3], 3}, {y}, last);
}

template <bool kLargest>
void plan_extreme(Plan& p) {
  const auto f = [](auto a, auto b, auto c) {
    return kLargest ? maximum(maximum(a, b), c) : minimum(minimum(a, b), c);
  };
  fold_list<kTypes>(p, p.input(0), f, f);
}

void plan_mean(Plan& p) {
  const auto sum_over = [](float n) {
    return [n](F32 a, F32 b, F32 c) { return (a + b + c) / n; };
  };
  const View zero = constant(p, 0, same_dtype(p.inputs(), kFloats));
  fold_list<kFloats>(p, zero, sum_over(1), sum_over(float(p.list_length())));
}

Op& of_a_list(Registry& ops, const char* name, const char* summary, const char* x) {
  return ops.add(name, summary)
      .input("x", x, OPC_TENSOR_LIST)
      .output("y", "The result, with the broadcast shape and the dtype of x.")
      .elementwise();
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

  const char* const numbers = "The tensors, of one dtype: floats, int32 or int64. They broadcast.";
  of_a_list(ops, "maximum_n", "Takes the largest of a list, element by element. NaN wins.", numbers)
      .plan(plan_extreme<true>);
  of_a_list(ops, "minimum_n", "Takes the least of a list, element by element. NaN wins.", numbers)
      .plan(plan_extreme<false>);
  of_a_list(ops, "mean_n", "Averages a list of tensors, element by element.",
            "The tensors, of one dtype: float16, bfloat16 or float32. They broadcast.")
      .plan(plan_mean);
}

}  // namespace opc::OPC_ISA
