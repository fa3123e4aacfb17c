// The quantisers: their arguments, and which of the headers beside this file does their work.
#include "core/op.h"
#include "kernels/quantisation/given_scales.h"
#include "kernels/quantisation/normalised.h"

namespace opc::OPC_ISA {
namespace {

using namespace quantisation;

constexpr DTypes kHalves = kFloat16 | kBFloat16;
constexpr DTypes kCodes = kInt8 | kUInt8 | kInt4s | kInt16 | kUInt16 | kInt32 | kFloat8s |
                          kFloat8E4M3Fnuz | kFloat8E5M2Fnuz | kFloat4E2M1;
constexpr DTypes kCodesOfHalves = kInt8 | kUInt8 | kInt4 | kFloat8E4M3;  // with 16-bit scales
constexpr DTypes kMicroscaled = kFloat8s | kFloat4E2M1;

void require_choice(const char* name, DType dtype, DTypes allowed) {
  if (dtype & allowed) return;
  refuse("%s is %s, but must be %s", name, name_of(dtype), names_of(allowed).c_str());
}

View at_least_1d(const View& view) { return view.rank() ? view : view.insert_axis(0); }

// Lays the inputs `scale` and `zero_point` over x.
Cover cover_of(const Plan& p) {
  const View x = p.input(0), scale = p.input(1), covered = at_least_1d(x);
  const int rank = covered.rank();
  const bool single = scale.count() == 1 && scale.rank() <= rank;
  const bool along_axis = !single && scale.rank() == 1 && rank > 1;
  if (!single && !along_axis && scale.rank() != x.rank()) {
    refuse("scale has shape %s, but must have one element, rank 1 or the rank of x, which is %d",
           scale.shape.text().c_str(), x.rank());
  }
  const int axis = along_axis ? normalize_axis(p.i64("axis"), rank) : 0;
  const auto at_rank = [&](View view) {
    if (scale.count() == 1) view = view.first();
    for (int i = 0; view.rank() < rank; ++i) view = view.insert_axis(i < axis ? 0 : view.rank());
    return view;
  };
  Cover cover = {at_rank(scale), {}, {}};
  const int64_t block_size = block_size_of(p);
  for (int i = 0; i < rank; ++i) {
    cover.blocks.push_back(block_length(scale, cover.scale.shape[i], covered, i, block_size));
  }
  if (!p.has(2)) return cover;
  const View zero = p.input(2);
  if (zero.count() != 1 || scale.count() != 1) require_shape(zero, scale.shape);
  cover.zero = at_rank(zero);
  return cover;
}

// The C ABI cannot leave an attribute out, so the default gives way where the inputs rule it out.
DType codes_of_quantize(const Plan& p, DType scale, DType zero) {
  if (p.dtype("dtype") != kInt8) return p.dtype("dtype");
  if (zero == kInt32 && p.given_dtype(0) == kInt8) return kInt8;
  if (zero & kCodes) return zero;
  return scale == kFloat8E8M0 ? kFloat8E4M3 : kInt8;
}

void plan_quantize(Plan& p) {
  const View x = p.input(0), scale = p.input(1);
  require_dtype(x, kFloats | kInt32);
  require_dtype(scale, x.dtype == kInt32 ? kFloat32 : kFloat32 | x.dtype | kFloat8E8M0);
  const DType zero = p.has(2) ? p.input(2).dtype : kNoDType;
  const DType codes = codes_of_quantize(p, scale.dtype, zero);
  DTypes allowed = x.dtype == kInt32 ? kInt8 | kUInt8 : kCodes;
  if (scale.dtype != kFloat32) allowed = scale.dtype & kHalves ? kCodesOfHalves : kMicroscaled;
  require_choice("dtype", codes, allowed);
  const bool any_zero = codes == kInt8 && scale.dtype == kFloat32 && x.dtype != kInt32;
  if (zero) require_dtype(p.input(2), any_zero ? kInt8 | kInt32 | kFloat32 : DTypes{codes});
  const Cover cover = cover_of(p);
  const View y = at_least_1d(p.output(0, x.shape, codes));
  // The loops work in float32, which would round these before the codes are found.
  if ((x.dtype | codes) & kInt32) fail(OPC_ERR_NO_KERNEL, "there is no int32 kernel");
  if (x.count() == 0) return;
  if (zero == kInt32) return add_wide_offset(p, at_least_1d(x), cover, y);
  const Coder coder = Coder::encoding(x.dtype, codes, zero, p.flag("saturate"));
  write_codes(p, y, [&](const View& to) { add_coding(p, coder, at_least_1d(x), cover, to); });
}

void plan_dequantize(Plan& p) {
  View x = p.input(0);
  const View scale = p.input(1);
  require_dtype(x, kCodes);
  require_dtype(scale, kFloat32 | (x.dtype & (kCodesOfHalves | kUInt4) ? kHalves : 0) |
                           (x.dtype & kMicroscaled ? kFloat8E8M0 : kNoDType));
  if (p.has(2)) require_dtype(p.input(2), x.dtype);
  const bool follows = scale.dtype & kHalves;
  const DType dtype = follows && p.dtype("dtype") == kFloat32 ? scale.dtype : p.dtype("dtype");
  require_choice("dtype", dtype, follows ? DTypes{scale.dtype} : kFloats);
  const Cover cover = cover_of(p);
  const View y = at_least_1d(p.output(0, x.shape, dtype));
  if (x.count() == 0) return;
  if (x.dtype & kCoded) x = decoded(p, x);
  if (x.dtype != held_as(x.dtype)) x = dense_input(p, x, kFloat32);
  add_coding(p, Coder::decoding(x.dtype, dtype), at_least_1d(x), cover, y);
}

// Checks a tensor of tokens, and returns their length.
int64_t token_length(const View& x) {
  if (x.rank() == 0) refuse("x has rank 0, but must have rank 1 or more");
  return x.shape[x.rank() - 1];
}

Fit fit_of(const Plan& p, DType codes, double cap) {
  const double least = p.f64("min_scale");
  if (!(least >= 0)) refuse("min_scale is %g, but must be at least 0", least);
  if (!(cap > 0)) refuse("cap is %g, but must be above 0", cap);
  return {range_of(codes).high, float(cap), float(least)};
}

// How many blocks an axis has. A size of 0 stands for all of it.
int64_t block_count(int64_t length, int64_t size) {
  return size ? length / size + (length % size != 0) : 1;
}

Shape dynamic_scale_shape(Shape shape, int64_t rows, int64_t cols) {
  const int last = shape.rank - 1;
  if (cols == 0 && rows <= 1) {
    shape.rank = rows ? last : 0;
    return shape;
  }
  shape[last] = block_count(shape[last], cols);
  if (last > 0) shape[last - 1] = block_count(shape[last - 1], rows);
  return shape;
}

// x and y have dense lines. `rows` and `cols` are those of the attribute.
void add_dynamic(Plan& p, View x, View y, int64_t rows, int64_t cols, Fit fit, const View& scales) {
  const auto within = [](int64_t size, int64_t all) { return size ? std::min(size, all) : all; };
  const int64_t length = token_length(x), height = x.rank() > 1 ? x.shape[x.rank() - 2] : 1;
  Blocking b = {x.count() / length / height, height, length, within(rows, height),
                within(cols, length)};
  const bool whole = scales.count() == 1;
  std::optional<View> smooth;
  if (p.has(1)) smooth = dense_input(p, p.input(1), kFloat32);
  // As one long line, short tokens share the cost of a piece.
  const bool abut = whole || (b.block_rows == 1 && length % b.block_cols == 0);
  if (abut && !smooth && x.is_dense() && y.is_dense()) {
    b = {1, 1, x.count(), 1, b.block_cols};
    x = x.reshape({b.cols}), y = y.reshape({b.cols});
  }
  const Source source(x, smooth, y, p.dtype("dst_type"));
  if (whole) return add_whole(p, source, b.matrices * b.rows, b.cols, fit, scales);
  add_blocks(p, source, b, fit, size_of(x.dtype), scales);
}

void plan_dynamic_quant(Plan& p) {
  const View x = p.input(0);
  same_dtype(p.inputs(), kFloats);
  const int64_t length = token_length(x);
  if (p.has(1)) require_shape(p.input(1), {length});
  const DType codes = p.dtype("dst_type");
  require_choice("dst_type", codes, kInt8 | kInt4 | kFloat8s | kFloat8E4M3Fnuz);
  const Span<int64_t> block = p.ints("block_shape");
  if (block.size != 2 || block[0] < 0 || block[1] < 0) {
    refuse("block_shape must be two numbers from 0 up");
  }
  const Fit fit = fit_of(p, codes, p.f64("cap"));
  const View y = p.output(0, x.shape, codes);
  const View scale = p.output(1, dynamic_scale_shape(x.shape, block[0], block[1]), kFloat32);
  if (x.count() == 0) return fit.add_empty(p, scale);
  const Staged scales(p, scale, scale.is_dense());
  write_codes(p, y, [&](const View& held) {
    const Staged to(p, held, has_dense_lines(held));
    add_dynamic(p, with_dense_lines(p, x), to.view(), block[0], block[1], fit, scales.view());
    to.finish(p);
  });
  scales.finish(p);
}

// The scales of the microscaling formats, as in mx_quant.
Fit power_fit(const Plan& p, DType codes) {
  constexpr int32_t kFraction = 0x7fffff;
  const float top = range_of(codes).high, least = 0x1p-127f;
  if (p.is("scale_rule", "rceil")) return {top, kInfinity, least, kFraction};
  const float power = bit_cast<float>(bit_cast<int32_t>(top) & ~kFraction);
  const int32_t half_step = 1 << (22 - (codes == kFloat4E2M1 ? 1 : 3));
  const int32_t carry = p.is("scale_rule", "even") ? half_step : 0;
  return {power, kInfinity, least, p.is("scale_rule", "ceil") ? kFraction : carry};
}

void plan_add_rms_norm_quant(Plan& p) {
  const View x = p.input(0), residual = p.input(1);
  same_dtype(p.inputs(), kFloats);
  Shape shape = same_shape({x, residual});
  const int64_t length = token_length(x), block_size = block_size_of(p);
  for (int slot : {2, 3}) {
    if (p.has(slot)) require_shape(p.input(slot), {length});
  }
  DType codes = p.dtype("dst_type"), scale_type = p.dtype("scale_type");
  // Either default gives way to the other attribute.
  if (codes == kFloat4E2M1 && scale_type == kFloat32) scale_type = kFloat8E8M0;
  if (codes == kInt8 && scale_type == kFloat8E8M0) codes = kFloat8E4M3;
  require_choice("scale_type", scale_type, kFloat32 | kFloat8E8M0);
  require_choice("dst_type", codes, kInt8 | kFloat8E4M3 | kFloat4E2M1);
  const bool powers = scale_type == kFloat8E8M0;
  Fit fit = fit_of(p, codes, kInfinity);
  if (powers) fit = power_fit(p, codes);
  shape[shape.rank - 1] = block_count(length, block_size);
  if (block_size == 0) --shape.rank;
  const View y = p.output(0, x.shape, codes), scale = p.output(1, shape, scale_type);
  const View sum = p.output(2, x.shape, x.dtype);
  const View floats = powers ? p.scratch(shape, kFloat32) : scale;
  const auto add_steps = [&](const View& held) {
    const Staged to(p, held, has_dense_lines(held)), r(p, sum, has_dense_lines(sum));
    const Staged scales(p, floats, floats.is_dense());
    const NormCall call = {with_dense_lines(p, x),
                           with_dense_lines(p, residual),
                           padded_row(p, p.input(2), p.f32("gamma_offset")),
                           p.has(3) ? std::optional(padded_row(p, p.input(3), 0)) : std::nullopt,
                           to.view(),
                           scales.view(),
                           r.view(),
                           codes,
                           p.f32("epsilon"),
                           block_size && block_size < length ? block_size : kEndless};
    add_normalised(p, call, fit);
    to.finish(p), r.finish(p), scales.finish(p);
  };
  x.count() ? write_codes(p, y, add_steps) : fit.add_empty(p, floats);
  if (powers) encode(p, floats, scale);
}

constexpr int64_t kToken[] = {1, 0};

}  // namespace

OPC_KERNELS(ops) {
  const char* const tokens = "Tokens along the last axis: float16, bfloat16 or float32.";
  const char* const codes = "The codes, with the shape of x.";
  const char* const scale = "For the tensor, along axis, or with the rank of x for each block.";
  const char* const zero = "The code of 0, shaped like scale.";
  const char* const axis = "The axis that a scale of rank 1 runs along, if x has a higher rank.";
  const char* const block = "The length of a block. With 0 it follows from the shapes.";

  ops.add("quantize",
          "Divides by a scale, and rounds to a narrow dtype, saturating.\n\n"
          "Ties go to even before an integer zero point is added.")
      .input("x", "The values: float16, bfloat16 or float32.")
      .input("scale", scale)
      .input("zero_point", zero, OPC_TENSOR_OPTIONAL)
      .output("y", codes)
      .attr("dtype", kInt8, "Of the codes. int8 gives way to the dtype of zero_point.")
      .attr("axis", 1, axis)
      .attr("block_size", 0, block)
      .attr("saturate", true, "If false, a float8 code overflows as a cast does.")
      .coded()
      .plan(plan_quantize);

  ops.add("dequantize", "Turns codes back into values: (x - zero_point) * scale.")
      .input("x", "The codes: integers of up to 32 bits, or floats of 8 or 4.")
      .input("scale", scale)
      .input("zero_point", zero, OPC_TENSOR_OPTIONAL)
      .output("y", "The values, with the shape of x.")
      .attr("dtype", kFloat32, "Of y. float32 gives way to the dtype of a 16-bit scale.")
      .attr("axis", 1, axis)
      .attr("block_size", 0, block)
      .coded()
      .plan(plan_dequantize);

  ops.add("dynamic_quant",
          "Quantises each block at the scale that takes its largest value to the largest code.")
      .input("x", tokens)
      .input("smooth", "A factor for each column, with the dtype of x.", OPC_TENSOR_OPTIONAL)
      .output("y", codes)
      .output("scale", "One float32 for each block. A block of zeros gets min_scale.")
      .attr("dst_type", kInt8, "The dtype of the codes.")
      .attr("block_shape", Default::ints(kToken, 2),
            "The rows and columns of a block; 0 is all of them.")
      .attr("min_scale", 0.0, "The least scale.")
      .attr("cap", double(kInfinity), "The most that counts of a block's maximum.")
      .coded()
      .plan(plan_dynamic_quant);

  ops.add("add_rms_norm_quant",
          "Adds a residual, and applies rms_norm and then dynamic_quant to the unrounded sum.")
      .input("x", tokens)
      .input("residual", "With the shape and dtype of x.")
      .input("gamma", "A factor for each column, with the dtype of x.")
      .input("beta", "A term for each column, likewise.", OPC_TENSOR_OPTIONAL)
      .output("y", codes)
      .output("scale", "One for each token, or with block_size a last axis of them.")
      .output("r", "The sum, with the shape and dtype of x.")
      .attr("epsilon", 1e-6, "Added to the mean square.")
      .attr("dst_type", kInt8,
            "int8 or float8_e4m3fn; with powers of two, the latter or float4_e2m1.")
      .attr("block_size", 0, "How many columns share a scale; 0 is the whole token.")
      .attr("gamma_offset", 0.0, "Added to gamma.")
      .attr("min_scale", 0.0, "The least scale.")
      .attr("scale_type", kFloat32, "Of the scales: float32, or float8_e8m0 for powers of two.")
      .attr("scale_rule", "floor", "How a power of two is chosen, as in mx_quant.",
            "floor,rceil,ceil,even")
      .coded()
      .plan(plan_add_rms_norm_quant);
}

}  // namespace opc::OPC_ISA
