// Operators that are strided copies: the sweep does their work.
#include "core/coded.h"
#include "core/op.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {
namespace {

void plan_cast(Plan& p) {
  View x = p.input(0);
  const View y = p.output(0, x.shape, p.dtype("dst_type"));
  if (x.dtype & kCoded) x = decoded(p, x);
  if (!(y.dtype & kCoded)) return copy(p, x, y);
  const DType exact = compute_type(x.dtype);
  encode(p, dense_input(p, x, exact == kInt32 ? kInt64 : exact), y);
}

void plan_concat(Plan& p) {
  const std::vector<View> parts = p.inputs();
  if (p.i64("N") != 1 && p.i64("N") != p.list_length()) {
    refuse("N is %lld, but there are %d tensors", static_cast<long long>(p.i64("N")),
           p.list_length());
  }
  const DType dtype = same_dtype(parts, kAnyDType);
  const int axis = normalize_axis(p.i64("concat_dim"), parts[0].rank());
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const View& part : parts) {
    Shape fitting = shape;
    fitting[axis] = part.shape[axis];
    if (part.shape != fitting) {
      refuse("x holds the shapes %s and %s, but only axis %d may differ",
             parts[0].shape.text().c_str(), part.shape.text().c_str(), axis);
    }
    shape[axis] += part.shape[axis];
    shape.count();  // refuses a length that the next sum could overflow
  }
  const View y = p.output(0, shape, dtype);
  int64_t start = 0;
  for (const View& part : parts) {
    copy(p, part, y.slice(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("cast",
          "Converts x to another dtype.\n\n"
          "Floats round once, to nearest even. A float becomes an integer by truncating and "
          "saturating, with 0 for NaN. Integers wrap, and anything but zero is true.")
      .input("x", "The values, of any dtype.")
      .output("y", "The values in dst_type.")
      .attr("dst_type", Default::required(OPC_VALUE_DTYPE), "The dtype of y.")
      .elementwise()
      .coded()
      .plan(plan_cast);

  ops.add("concat_d", "Joins a list of tensors along an axis.")
      .input("x", "The tensors, which have one dtype and agree in every other axis.",
             OPC_TENSOR_LIST)
      .output("y", "The tensors one after another.")
      .attr("concat_dim", Default::required(OPC_VALUE_INT),
            "The axis to join along; -1 is the last.")
      .attr("N", 1, "The number of tensors. Left at 1, they are counted.")
      .plan(plan_concat);

  ops.add("transpose", "Reorders the axes of x.")
      .input("x", "The values, of any dtype.")
      .input("perm", "For each axis of y, the axis of x that it is: int32 or int64.",
             OPC_TENSOR_CONST)
      .output("y", "A copy of x with its axes reordered.")
      .plan([](Plan& p) {
        const View permuted = p.input(0).permute(p.const_ints(1));
        copy(p, permuted, p.output(0, permuted.shape, permuted.dtype));
      });
}

}  // namespace opc::OPC_ISA
