// Elementwise operators in which one input lines up with axes other than the last.
#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

// Appends axes of length 1, so that broadcasting to `rank` starts the view at `axis`.
View from_axis(View view, int axis, int rank) {
  while (axis + view.rank() < rank) view = view.insert_axis(view.rank());
  return view;
}

void plan_select(Plan& p) {
  constexpr DTypes kTypes = kFloats | kInt8 | kUInt8 | kInt32 | kInt64 | kBool;
  const View condition = p.input(0), x1 = p.input(1), x2 = p.input(2);
  require_dtype(condition, kBool);
  const DType dtype = same_dtype({x1, x2}, kTypes);
  const View y = p.output(0, same_shape({x1, x2}), dtype);
  map_views<compute_types(kTypes)>(p, {from_axis(condition, 0, y.rank()), x1, x2}, {y},
                                   [](auto c, auto a, auto b) { return select(c != 0, a, b); });
}

void plan_bias_add(Plan& p) {
  constexpr DTypes kTypes = kFloats | kInt32 | kInt64;
  const View x = p.input(0), bias = p.input(1);
  const DType dtype = same_dtype({x, bias}, kTypes);
  const bool leading = p.is("data_format", "NCHW") || p.is("data_format", "NCDHW");
  if (x.rank() <= leading) refuse("x has shape %s, without channels", x.shape.text().c_str());
  const int axis = leading ? 1 : x.rank() - 1;
  require_shape(bias, {x.shape[axis]});
  map_views<kTypes>(p, {x, from_axis(bias, axis, x.rank())}, {p.output(0, x.shape, dtype)},
                    [](auto a, auto b) { return a + b; });
}

void plan_prelu(Plan& p) {
  const View x = p.input(0);
  View weight = p.input(1);
  const DType dtype = same_dtype({x, weight}, kFloats);
  if (x.rank() > 1 && weight.shape == Shape{x.shape[1]}) weight = from_axis(weight, 1, x.rank());
  if (weight.shape == Shape{1}) weight = weight.first();
  map_views<kFloats>(p, {x, weight}, {p.output(0, x.shape, dtype)},
                     [](auto v, auto slope) { return select(v > 0, v, slope * v); });
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("select", "Chooses between x1 and x2 by a condition on their leading axes.")
      .input("condition", "bool. Ones are appended to its shape before it is broadcast.")
      .input("x1", "The values where condition holds: floats, int8, uint8, int32, int64 or bool.")
      .input("x2", "The values elsewhere, with the shape and dtype of x1.")
      .output("y", "The chosen values.")
      .plan(plan_select);

  ops.add("bias_add", "Adds one value to each channel.")
      .input("x", "The values: float16, bfloat16, float32, int32 or int64.")
      .input("bias", "One value per channel, in the dtype of x.")
      .output("y", "The sums, with the shape and dtype of x.")
      .attr("data_format", "NHWC", "Channels are axis 1 for NCHW and NCDHW, else the last axis.",
            "NHWC,NCHW,NDHWC,NCDHW")
      .plan(plan_bias_add);

  ops.add("prelu", "Scales the elements that are not positive by learned slopes.")
      .input("x", "The values: float16, bfloat16 or float32.")
      .input("weight", "The slopes: along axis 1 if they have its length, else broadcast to x.")
      .output("y", "The result, with the shape and dtype of x.")
      .plan(plan_prelu);
}

}  // namespace opc::OPC_ISA
