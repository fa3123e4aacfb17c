// Operators that copy another view of their input: reshapes, broadcasts, slices, flips and blocks.
#include <algorithm>

#include "kernels/movement/moving.h"

namespace opc::OPC_ISA {
namespace {

void copy_out(Plan& p, const View& view, int slot = 0) {
  copy(p, view, p.output(slot, view.shape, view.dtype));
}

// Marks an axis in a set of them, or refuses one that is there already.
int take_axis(unsigned& taken, int64_t given, int rank) {
  const int axis = normalize_axis(given, rank);
  if (taken >> axis & 1) refuse("axis %d is given twice", axis);
  taken |= 1u << axis;
  return axis;
}

Shape reshaped(const Plan& p, const Shape& old) {
  const int64_t axis = p.i64("axis"), count = p.i64("num_axes");
  const int64_t start = axis < 0 ? axis + old.rank + 1 : axis;
  if (start < 0 || start > old.rank || count < -1 || count > old.rank - start) {
    refuse("axis and num_axes do not fit x of rank %d", old.rank);
  }
  const int stop = count == -1 ? old.rank : int(start + count);
  Shape replaced, wanted;
  for (int i = int(start); i < stop; ++i) replaced.push_back(old[i]);
  int open = -1;
  for (int64_t size : p.const_ints(1)) {
    if (size == 0 && !p.flag("allowzero")) {
      if (wanted.rank >= replaced.rank) refuse("x has no axis for each 0 of shape to copy");
      size = replaced[wanted.rank];
    } else if (size == -1 && open < 0) {
      open = wanted.rank;
      size = 1;
    }
    wanted.push_back(checked_size(size));
  }
  const int64_t known = wanted.count();
  if (open >= 0 && known > 0) wanted[open] = replaced.count() / known;
  if (wanted.count() != replaced.count() || (open >= 0 && known == 0)) {
    refuse("the elements of %s do not fill shape exactly", replaced.text().c_str());
  }
  Shape shape;
  for (int i = 0; i < start; ++i) shape.push_back(old[i]);
  for (int i = 0; i < wanted.rank; ++i) shape.push_back(wanted[i]);
  for (int i = stop; i < old.rank; ++i) shape.push_back(old[i]);
  return shape;
}

void plan_reshape(Plan& p) {
  const View x = moved_input(p), y = p.output(0, reshaped(p, x.shape), x.dtype);
  if (y.count() == 0) return;
  if (y.is_dense()) return copy(p, x, y.reshape(x.shape));
  copy(p, dense_input(p, x, x.dtype).reshape(y.shape), y);
}

void plan_expand(Plan& p) {
  const View x = moved_input(p);
  const std::vector<int64_t> wanted = p.const_ints(1);
  const int listed = int(wanted.size());
  Shape shape;
  for (int back = std::max(listed, x.rank()); back > 0; --back) {
    const bool own = back <= x.rank();
    const int64_t want = back <= listed ? wanted[listed - back] : 1;
    const bool keeps = own && (want == 1 || want == -1);
    shape.push_back(keeps ? x.shape[x.rank() - back] : checked_size(want));
  }
  copy_out(p, x.broadcast_to(shape));
}

void plan_slice(Plan& p) {
  View x = moved_input(p, 0, kWidelyMoved);
  same_dtype({p.input(1), p.input(2)}, kInt32 | kInt64);
  const std::vector<int64_t> offsets = p.const_ints(1), sizes = p.const_ints(2);
  if (int(offsets.size()) != x.rank() || int(sizes.size()) != x.rank()) {
    refuse("offsets and size need one value for each of the %d axes of x", x.rank());
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = offsets[axis], size = sizes[axis];
    if (start < 0 || start > x.shape[axis] || size < -1 || size > x.shape[axis] - start) {
      refuse("offsets and size do not lie within axis %d of x", axis);
    }
    x = x.slice(axis, start, size == -1 ? x.shape[axis] - start : size);
  }
  copy_out(p, x);
}

void plan_strided_slice(Plan& p) {
  View x = moved_input(p, 0, kWidelyMoved);
  const std::vector<View> given = p.inputs();
  same_dtype({given.data() + 1, int(given.size()) - 1}, kInt32 | kInt64);
  const std::vector<int64_t> begin = p.const_ints(1), end = p.const_ints(2);
  const std::vector<int64_t> axes = p.has(3) ? p.const_ints(3) : begin;
  const std::vector<int64_t> steps = p.has(4) ? p.const_ints(4) : begin;
  if (end.size() != begin.size() || axes.size() != begin.size() || steps.size() != begin.size()) {
    refuse("begin, end, axes and strides must hold equally many values");
  }
  unsigned taken = 0;
  for (size_t i = 0; i < begin.size(); ++i) {
    const int axis = take_axis(taken, p.has(3) ? axes[i] : int64_t(i), x.rank());
    const int64_t step = p.has(4) ? steps[i] : 1, n = x.shape[axis], back = step < 0;
    if (step == 0) refuse("strides must not hold 0");
    const auto clamped = [&](int64_t at, int64_t lowest) {
      return std::min(std::max(at < 0 ? at + n : at, lowest), n - back);
    };
    const int64_t start = clamped(begin[i], 0), stop = clamped(end[i], -back);
    const bool empty = back ? stop >= start : stop <= start;
    const int64_t length = empty ? 0 : (stop - start + (back ? 1 : -1)) / step + 1;
    x = x.slice(axis, empty ? 0 : start, length);
    if (length > 1) x.strides[axis] *= step;  // a longer step than the axis could overflow
  }
  copy_out(p, x);
}

void plan_flip(Plan& p) {
  View x = moved_input(p);
  unsigned taken = 0;
  for (const int64_t axis : p.const_ints(1)) x = x.flip(take_axis(taken, axis, x.rank()));
  copy_out(p, x);
}

// Each axis that moves is two blocks, which trade places.
void roll_from(Plan& p, const View& x, const View& y, const int64_t* shifts, int axis) {
  if (axis == x.rank()) return copy(p, x, y);
  const int64_t k = shifts[axis], rest = x.shape[axis] - k;
  roll_from(p, x.slice(axis, 0, rest), y.slice(axis, k, rest), shifts, axis + 1);
  if (k) roll_from(p, x.slice(axis, rest, k), y.slice(axis, 0, k), shifts, axis + 1);
}

void plan_roll(Plan& p) {
  const View x = moved_input(p), y = p.output(0, x.shape, x.dtype);
  const Span<int64_t> shifts = p.ints("shifts"), dims = p.ints("dims");
  if (shifts.size != std::max(dims.size, 1)) refuse("shifts needs one value for each of dims");
  int64_t total[kMaxRank] = {};
  for (int i = 0; i < shifts.size; ++i) {
    const int axis = dims.size ? normalize_axis(dims[i], x.rank()) : 0;
    const int64_t n = std::max<int64_t>(dims.size ? x.shape[axis] : x.count(), 1);
    total[axis] = int64_t((WideSize(total[axis]) + shifts[i] % n + n) % n);
  }
  if (x.count() == 0) return;
  if (dims.size) return roll_from(p, x, y, total, 0);
  const View rolled = y.is_dense() ? y : p.scratch(y.shape, y.dtype);
  const Shape row = {x.count()};
  roll_from(p, dense_input(p, x, x.dtype).reshape(row), rolled.reshape(row), total, 0);
  if (!y.is_dense()) copy(p, rolled, y);
}

// Views an axis as two, of which the second has the length `inner`.
View split_axis(const View& view, int axis, int64_t inner) {
  View result = view.insert_axis(axis + 1);
  result.shape[axis] /= inner, result.shape[axis + 1] = inner;
  result.strides[axis] *= inner, result.strides[axis + 1] = view.strides[axis];
  return result;
}

template <bool kToSpace>
void plan_blocks(Plan& p) {
  const View x = moved_input(p, 0, kWidelyMoved);
  const int64_t b = p.i64("block_size");
  if (x.rank() != 4 || b < 1) refuse("x must have rank 4, and block_size must be positive");
  const bool planar = p.is("data_format", "NCHW");
  Shape shape = x.shape;
  for (int axis = 1; axis < 4; ++axis) {
    const bool channels = axis == (planar ? 1 : 3), shrinks = channels == kToSpace;
    const WideSize factor = channels ? checked_size(WideSize(b) * b) : b;
    if (shrinks && shape[axis] % factor) refuse("axis %d of x does not hold whole blocks", axis);
    shape[axis] = checked_size(shrinks ? shape[axis] / factor : shape[axis] * factor);
  }
  const View y = p.output(0, shape, x.dtype);
  if (y.count() == 0) return;
  View wide = kToSpace ? y : x, deep = kToSpace ? x : y;
  if (planar) wide = wide.permute({0, 2, 3, 1}), deep = deep.permute({0, 2, 3, 1});
  // Both become (image, row, row in a block, column, column in a block, channel).
  wide = split_axis(split_axis(wide, 2, b), 1, b);
  deep = p.is("mode", "DCR")
             ? split_axis(split_axis(deep, 3, wide.shape[5]), 3, b).permute({0, 1, 3, 2, 4, 5})
             : split_axis(split_axis(deep, 3, b), 3, b).permute({0, 1, 4, 2, 5, 3});
  kToSpace ? copy(p, deep, wide) : copy(p, wide, deep);
}

Op& add_blocks(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", kWidelyMovedInput)
      .output("y", "The rearranged copy, of rank 4 as x is.")
      .attr("block_size", Default::required(OPC_VALUE_INT), "The side of a block.");
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("reshape", "Gives the elements of x another shape, in the same order.")
      .input("x", kMovedInput)
      .input("shape", "The new sizes: int32 or int64. One may be -1.", OPC_TENSOR_CONST)
      .output("y", "A copy of x in that shape.")
      .attr("axis", 0, "The first axis that is replaced.")
      .attr("num_axes", -1, "How many axes are replaced; -1 for all from axis on.")
      .attr("allowzero", false, "A size of 0 is 0, and does not copy that of x.")
      .plan(plan_reshape);

  ops.add("expand", "Broadcasts x with a shape.")
      .input("x", kMovedInput)
      .input("shape", "The sizes: int32 or int64. 1 and -1 keep that of x.", OPC_TENSOR_CONST)
      .output("y", "A copy of x in the broadcast shape.")
      .plan(plan_expand);

  ops.add("fill", "Makes a tensor with one value throughout.")
      .input("dims", "The shape of y: int32 or int64.", OPC_TENSOR_CONST)
      .input("value", "Of any dtype that expand takes. Only its first element is read.")
      .output("y", "The tensor, with the dtype of value.")
      .plan([](Plan& p) {
        Shape shape;
        for (const int64_t size : p.const_ints(0)) shape.push_back(checked_size(size));
        copy_out(p, moved_input(p, 1).first().broadcast_to(shape));
      });

  ops.add("slice", "Copies a block of x.")
      .input("x", kWidelyMovedInput)
      .input("offsets", "Where it starts along each axis: int32 or int64.", OPC_TENSOR_CONST)
      .input("size", "Its length along each axis; -1 for all that is left.", OPC_TENSOR_CONST)
      .output("y", "The block.")
      .plan(plan_slice);

  constexpr uint32_t kOptionalList = OPC_TENSOR_CONST | OPC_TENSOR_OPTIONAL;
  ops.add("strided_slice_v3",
          "Copies evenly spaced elements of x, forwards or backwards.\n\n"
          "A negative position counts from the end, and any is then clamped to the axis.")
      .input("x", kWidelyMovedInput)
      .input("begin", "The first position along each of axes: int32 or int64.", OPC_TENSOR_CONST)
      .input("end", "The position to stop before.", OPC_TENSOR_CONST)
      .input("axes", "The axes that are sliced; by default, the first.", kOptionalList)
      .input("strides", "The steps, of either sign; 1 by default.", kOptionalList)
      .output("y", "Those elements.")
      .plan(plan_strided_slice);

  ops.add("flip", "Reverses the order of the elements along some axes.")
      .input("x", kMovedInput)
      .input("dims", "The axes: int32 or int64.", OPC_TENSOR_CONST)
      .output("y", "The reversed copy.")
      .plan(plan_flip);

  ops.add("roll", "Moves the elements along some axes, from one end round to the other.")
      .input("x", kMovedInput)
      .output("y", "The rolled copy.")
      .attr("shifts", Default::required(OPC_VALUE_INTS), "How far, along each of dims.")
      .attr("dims", Default::ints(), "The axes. With none, x is rolled as one long row.")
      .plan(plan_roll);

  const char* const mode =
      "The place in a block is the slow part of a channel's number in DCR, and the fast in CRD.";
  const char* const format = "The order of the axes.";
  add_blocks(ops, "depth_to_space", "Spreads groups of channels over blocks of a larger image.")
      .attr("mode", "DCR", mode, "DCR,CRD")
      .attr("data_format", "NHWC", format, "NHWC,NCHW")
      .plan(plan_blocks<true>);
  add_blocks(ops, "space_to_depth", "Gathers blocks of an image into channels of a smaller one.")
      .attr("data_format", "NHWC", format, "NHWC,NCHW")
      .attr("mode", "DCR", mode, "DCR,CRD")
      .plan(plan_blocks<false>);
}

}  // namespace opc::OPC_ISA
