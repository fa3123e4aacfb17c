#include "isa/slices.h"

namespace opc::OPC_ISA {
namespace {

Axes one_axis(Plan& p, const View& x) {
  const std::vector<int64_t> listed = p.const_ints(1);
  if (listed.size() != 1) {
    refuse("%s must hold one axis, but holds %zu", p.input(1).name, listed.size());
  }
  return axes_of(listed, x.rank());
}

// Finds the first occurrence of the extreme, which by then is in the cache.
template <class T, class V = Vec<T>>
void locate(Slice<T> s, V best) {
  const auto* const x = s.input(0);
  int64_t* const found = s.template total<int64_t>(0);
  const auto hits = [&](int64_t i) {
    const V v = load(x + i * s.pitch());
    return (v == best) | (v != v);
  };
  if (s.abreast()) {
    // Going backward, the last hit of each lane is its first. A block's indexes fit any lane.
    constexpr int64_t kBlock = 1 << 30;
    for (int64_t end = s.length(); end > 0; end -= kBlock) {
      const int64_t start = end > kBlock ? end - kBlock : 0;
      auto index = splat<Bits<V>>(-1);
      for (int64_t i = end; i-- > start;) index = select(hits(i), i - start, index);
      for (int lane = 0; lane < kLanesOf<V>; ++lane) {
        if (index[lane] >= 0) found[lane] = start + index[lane];
      }
    }
    return;
  }
  int64_t i = 0, lane = 0;
  while (!any(hits(i))) ++i;  // a real hit comes before any in the spare lanes
  for (const auto mask = hits(i); !mask[lane];) ++lane;
  *found = i * kLanesOf<V> + lane;
}

// An integer that orders pieces as their extremes do. A NaN wins, and the two zeros tie.
template <class Op, class T>
int64_t rank_of(T best) {
  if constexpr (std::is_integral_v<T>) {
    return best;
  } else {
    if (best != best) return std::is_same_v<Op, Max> ? INT64_MAX : INT64_MIN;
    const int32_t size = bit_cast<int32_t>(best) & INT32_MAX;
    return best < 0 ? -size : size;
  }
}

// Each piece gives its own position and the rank of its extreme. The first of the best wins.
template <class Op>
void locate_in_pieces(Plan& p, Axes axes, const View& x, const View& y, const SliceLoop& loop) {
  const Pieces pieces(p, x.shape, axes, 2, kInt64);
  pieces.measure(p, {x}, loop);
  const View found = p.scratch(y.shape, kInt64);
  p.step([=](const Run& r) {
    for (int64_t slice = 0; slice < pieces.slices(); ++slice) {
      const int64_t* const ranks = pieces.total<int64_t>(r, 1, slice);
      int64_t best = 0;
      for (int64_t i = 1; i < pieces.count(); ++i) {
        if (Op()(ranks[i], ranks[best]) != ranks[best]) best = i;
      }
      r.data<int64_t>(found)[slice] =
          best * Pieces::kLength + pieces.total<int64_t>(r, 0, slice)[best];
    }
  });
  copy(p, found, y);
}

constexpr DTypes kSearched = kFloats | kInt32 | kInt64;

template <class Op>
void add_search(Plan& p, Axes axes, const View& x, const View& y) {
  const auto functor = [](auto s) {
    const auto best = s.fold(Op());
    locate(s, best);
    for (int lane = 0; s.partial() && lane < (s.abreast() ? s.kWidth : 1); ++lane) {
      s.template total<int64_t>(1)[lane] = rank_of<Op>(best[lane]);
    }
  };
  SliceLoop loop = slice_loop<compute_types(kSearched)>(x.dtype, functor);
  loop.total_dtype = kInt64;
  if (worth_cutting(x.shape, axes)) return locate_in_pieces<Op>(p, axes, x, y, loop);
  add_slice_pass(p, {axes, {x}, {}, {with_reduced_axes(y, axes)}}, loop);
}

template <class Op>
void plan_position(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kSearched);
  const Axes axes = one_axis(p, x);
  const DType dtype = p.dtype("dtype");
  if (!(dtype & (kInt32 | kInt64)))
    refuse("dtype is %s, but must be int32 or int64", name_of(dtype));
  if (dtype == kInt32 && slice_length(x.shape, axes) > int64_t{1} << 31) {
    refuse("an axis of more than 2^31 elements needs the dtype int64");
  }
  require_elements(x, axes);
  add_search<Op>(p, axes, x, p.output(0, reduced_shape(x.shape, axes, false), dtype));
}

// The last position is the first from the other end.
template <class Op>
void plan_last_position(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kSearched);
  if (x.rank() != 3 || x.shape[1] == 0) refuse("x must have rank 3, and a middle axis to search");
  const View y = p.output(0, {x.shape[0], x.shape[2]}, kInt64);
  add_search<Op>(p, axes_of({1}, 3), x.flip(1), y);
  map_views<kInt64>(p, {y}, {y}, [last = x.shape[1] - 1](I64 from_end) { return last - from_end; });
}

Op& add_last_position(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", "The values, of rank 3: float16, bfloat16, float32, int32 or int64.")
      .output("y", "The positions, as int64, with the shape of x less its middle axis.");
}

Op& add_position(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", "The values: float16, bfloat16, float32, int32 or int64.")
      .input("dimension", "The one axis to search, which may count from the end: int32 or int64.",
             OPC_TENSOR_CONST)
      .output("y", "The positions, with the shape of x less that axis.")
      .attr("dtype", kInt32, "The dtype of y: int32 or int64.");
}

template <class T, class V = Vec<T>>
void accumulate(Slice<T> s, bool exclusive) {
  const T* const x = s.input(0);
  T* const y = s.output(0);
  const V start = s.partial() ? s.given_total(0) : V{};
  if (s.abreast()) {
    V sum = start;
    return s.each([&](int64_t at) {
      const V before = sum;
      sum += load(x + at);
      store(y + at, exclusive ? before : sum);
    });
  }
  const int64_t count = s.length() - exclusive;
  if (exclusive && count >= 0) y[0] = start[0];
  // Summing each group of four by itself leaves one addition in four on the critical path.
  T sum = start[0];
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const T one = x[i], two = one + x[i + 1], three = two + x[i + 2], four = three + x[i + 3];
    T* const to = y + exclusive + i;
    to[0] = sum + one, to[1] = sum + two, to[2] = sum + three, to[3] = sum += four;
  }
  for (; i < count; ++i) y[exclusive + i] = sum += x[i];
}

constexpr DTypes kSummed = kFloat32 | kInt32 | kInt64;

// Gives each piece the sum of those before it to start from.
void accumulate_in_pieces(Plan& p, Axes axes, const View& x, const View& y, const SliceLoop& loop) {
  const Pieces pieces(p, x.shape, axes, 1, loop.dtype);
  pieces.measure(p, {x}, slice_loop<kSummed>(loop.dtype, Fold<Sum>()));
  dispatch<kSummed>(loop.dtype, [&](auto zero) {
    using T = decltype(zero);
    p.step([pieces](const Run& r) {
      for (int64_t slice = 0; slice < pieces.slices(); ++slice) {
        T *const sums = pieces.total<T>(r, 0, slice), before = 0;
        for (int64_t i = 0; i < pieces.count(); ++i) before += std::exchange(sums[i], before);
      }
    });
  });
  pieces.finish(p, {x}, {y}, loop);
}

void plan_cumsum(Plan& p) {
  View x = p.input(0);
  require_dtype(x, kFloats | kInt8 | kUInt8 | kInt32 | kInt64 | kUInt64);
  const Axes axes = one_axis(p, x);
  View y = p.output(0, x.shape, x.dtype);
  if (axes && p.flag("reverse")) x = x.flip(__builtin_ctz(axes)), y = y.flip(__builtin_ctz(axes));
  const auto functor = [exclusive = p.flag("exclusive")](auto s) { accumulate(s, exclusive); };
  const DType wrapping = x.dtype == kUInt64 ? kInt64 : x.dtype;
  const SliceLoop loop = slice_loop<kSummed>(wrapping, functor);
  if (worth_cutting(x.shape, axes)) return accumulate_in_pieces(p, axes, x, y, loop);
  add_slice_pass(p, {axes, {x}, {y}, {}}, loop);
}

}  // namespace

OPC_KERNELS(ops) {
  add_position(ops, "arg_max_v2",
               "Finds the position of the largest element along one axis.\n\n"
               "The lowest index wins a tie. NaN beats every number, and the first NaN wins.")
      .plan(plan_position<Max>);

  add_position(ops, "arg_min",
               "Finds the position of the smallest element along one axis.\n\n"
               "The lowest index wins a tie. NaN beats every number, and the first NaN wins.")
      .plan(plan_position<Min>);

  add_last_position(
      ops, "last_arg_max",
      "Finds the last position of the largest element, or NaN, along the middle axis.")
      .plan(plan_last_position<Max>);

  add_last_position(ops, "last_arg_min",
                    "Finds the last position of the least element, or NaN, along the middle axis.")
      .plan(plan_last_position<Min>);

  ops.add("cumsum",
          "Keeps a running sum along one axis.\n\n"
          "Floats are accumulated in float32, and integers wrap. An empty sum is 0.")
      .input("x", "The values: float16, bfloat16, float32, int8, uint8, int32, int64 or uint64.")
      .input("axis", "The one axis to add along, which may count from the end: int32 or int64.",
             OPC_TENSOR_CONST)
      .output("y", "The sums, with the shape and dtype of x.")
      .attr("exclusive", false, "Leaves each element out of its own sum.")
      .attr("reverse", false, "Adds from the end of the axis.")
      .plan(plan_cumsum);
}

}  // namespace opc::OPC_ISA
