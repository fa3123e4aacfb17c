// Dynamic quantisation to a range that need not have 0 in its middle.
#include "core/coded.h"
#include "isa/slices.h"
#include "kernels/constant.h"

namespace opc::OPC_ISA {
namespace {

void plan_asymmetric(Plan& p) {
  const View x = p.input(0);
  const DType dtype = same_dtype(p.inputs(), kFloats), codes = p.dtype("dst_type");
  if (!(codes & (kInt8 | kInt4))) refuse("dst_type must be int8 or int4");
  if (x.rank() == 0 || x.shape[x.rank() - 1] == 0) refuse("x must have rows that are not empty");
  if (p.has(1)) require_shape(p.input(1), {x.shape[x.rank() - 1]});
  const View smooth = p.has(1) ? p.input(1) : constant(p, 1, dtype);
  const Axes axes = axes_from(x.rank() - 1, x.rank());
  const Shape tokens = reduced_shape(x.shape, axes, false);
  const View y = p.output(0, x.shape, codes);
  const View scales = with_reduced_axes(p.output(1, tokens, kFloat32), axes);
  const View offsets = with_reduced_axes(p.output(2, tokens, kFloat32), axes);
  const View whole = codes == kInt8 ? y : p.scratch(x.shape, kFloat32);
  const float high = codes == kInt8 ? 127 : 7, low = -high - 1;
  map_slices<kFloat32>(p, {axes, {x, smooth}, {whole}, {scales, offsets}}, [=](FloatSlice s) {
    const auto v = [x = s.input(0), smooth = s.input(1)](int64_t at) {
      return load(x + at) * load(smooth + at);
    };
    const F32 top = s.fold(Extreme<true, false>(), v),
              span = top - s.fold(Extreme<false, false>(), v);
    const F32 fitted = span / (high - low), scale = select(fitted == 0, 1, fitted);
    const F32 offset = high - top / scale;
    s.each([=, to = s.output(0)](int64_t at) {
      store(to + at, rint(max(min(v(at) / scale + offset, high), low)));
    });
    s.set_total(0, scale), s.set_total(1, offset);
  });
  if (codes == kInt4) encode(p, whole, y);
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("dynamic_quant_asymmetric",
          "Quantises each row so that its least and greatest values take the outermost codes.\n\n"
          "A value is (y - offset) * scale. A row of equal values gets the scale 1.")
      .input("x", "The values: float16, bfloat16 or float32. A row lies along the last axis.")
      .input("smooth", "A factor for each column, with the dtype of x.", OPC_TENSOR_OPTIONAL)
      .output("y", "The codes, with the shape of x.")
      .output("scale", "One float32 for each row.")
      .output("offset", "For each row, the code of 0, as a float32 that need not be whole.")
      .attr("dst_type", kInt8, "The dtype of the codes: int8 or int4.")
      .coded()
      .plan(plan_asymmetric);
}

}  // namespace opc::OPC_ISA
