// Running products and extremes.
#include "isa/slices.h"

namespace opc::OPC_ISA {
namespace {

// Each step of a scan waits for the last, so only slices abreast can use vectors. Calls
// `f(zero, pitch)` with a vector of zeros for those, and otherwise with a number.
template <class S, class F>
void in_steps(S s, F f) {
  s.abreast() ? f(typename S::V{}, s.pitch()) : f(typename S::T{}, 1);
}

void plan_cumprod(Plan& p) {
  View x = p.input(0);
  require_dtype(x, kFloats | kInt32 | kInt64);
  const std::vector<int64_t> listed = p.const_ints(1);
  if (listed.size() != 1) refuse("axis must hold one value, but holds %zu", listed.size());
  const Axes axes = axes_of(listed, x.rank());
  View y = p.output(0, x.shape, x.dtype);
  if (axes && p.flag("reverse")) x = x.flip(__builtin_ctz(axes)), y = y.flip(__builtin_ctz(axes));
  const auto functor = [exclusive = p.flag("exclusive")](auto s) {
    in_steps(s, [=, from = s.input(0), to = s.output(0)](auto zero, int64_t pitch) {
      auto product = zero + 1;
      for (int64_t i = 0; i < s.length(); ++i) {
        const auto before = product;
        product *= load_bytes<decltype(zero)>(from + i * pitch);
        store_bytes(to + i * pitch, exclusive ? before : product);
      }
    });
  };
  const SliceLoop loop = slice_loop<kFloat32 | kInt32 | kInt64>(x.dtype, functor);
  add_slice_pass(p, {axes, {x}, {y}, {}}, loop);
}

template <bool kLargest>
void plan_extreme(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kFloats | kInt32);
  const Axes axes = axes_of({p.i64("axis")}, x.rank());
  const DType dtype = p.dtype("index_dtype");
  if (!(dtype & (kInt32 | kInt64))) refuse("index_dtype must be int32 or int64");
  const View y = p.output(0, x.shape, x.dtype), indices = p.output(1, x.shape, dtype);
  if (x.count() > 0 && slice_length(x.shape, axes) > INT32_MAX) {
    fail(OPC_ERR_NO_KERNEL, "there is no kernel for an axis of 2^31 elements or more");
  }
  const auto functor = [](auto s) {
    in_steps(s, [=, from = s.input(0), to = s.output(0), at = s.output(1)](auto best, auto pitch) {
      best = load_bytes<decltype(best)>(from);
      auto found = (best < best) + 0;  // zeros, as int32
      for (int32_t i = 0; i < s.length(); ++i) {
        const auto v = load_bytes<decltype(best)>(from + int64_t{i} * pitch);
        const auto wins = (kLargest ? v >= best : v <= best) | (v != v);
        store_bytes(to + int64_t{i} * pitch, best = wins ? v : best);
        store_bytes(at + int64_t{i} * pitch, found = wins ? i : found);
      }
    });
  };
  // A loop's outputs share a dtype, so the positions pass through it as bits of that one.
  const View positions = dtype == kInt32 ? indices : p.scratch(x.shape, kInt32);
  View bits = positions;
  bits.dtype = compute_type(x.dtype);
  add_slice_pass(p, {axes, {x}, {y, bits}, {}}, slice_loop<kFloat32 | kInt32>(x.dtype, functor));
  if (dtype != kInt32) copy(p, positions, indices);
}

Op& add_extreme(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", "The values: float16, bfloat16, float32 or int32.")
      .output("y", "The extremes so far, with the shape and dtype of x.")
      .output("indices", "Where along the axis each was found. The last of a tie wins.")
      .attr("axis", -1, "The axis to run along, of fewer than 2^31 elements.")
      .attr("index_dtype", kInt64, "The dtype of indices: int32 or int64.");
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("cumprod",
          "Keeps a running product along one axis.\n\n"
          "Floats are multiplied in float32, and integers wrap. An empty product is 1.")
      .input("x", "The values: float16, bfloat16, float32, int32 or int64.")
      .input("axis", "The one axis to run along, which may count from the end: int32 or int64.",
             OPC_TENSOR_CONST)
      .output("y", "The products, with the shape and dtype of x.")
      .attr("exclusive", false, "Leaves each element out of its own product.")
      .attr("reverse", false, "Multiplies from the end of the axis.")
      .plan(plan_cumprod);

  add_extreme(ops, "cummax", "Keeps the largest element so far. NaN beats every number.")
      .plan(plan_extreme<true>);
  add_extreme(ops, "cummin", "Keeps the smallest element so far. NaN beats every number.")
      .plan(plan_extreme<false>);
}

}  // namespace opc::OPC_ISA
