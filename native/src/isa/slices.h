// Turns a functor over slices into a reduction or a normalisation. Kernels include this header.
//
// The functor takes a `Slice` and works on it through `fold` and `each`. A result of `fold` is a
// vector, so that the same code serves one slice along the lanes and many slices abreast.
#pragma once

#include "isa/elementwise.h"
#include "isa/slice_pass.h"

namespace opc::OPC_ISA {

// Ways to fold. Each gives the result for no elements, and combines two vectors or two numbers.
struct Sum {
  template <class T>
  static constexpr T kSeed = 0;
  template <class V>
  OPC_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};
struct Product {
  template <class T>
  static constexpr T kSeed = 1;
  template <class V>
  OPC_INLINE V operator()(V a, V b) const {
    return a * b;
  }
};
// With kKeepsNaN a NaN wins. Without it a NaN may be lost, and the fold takes one instruction.
template <bool kLargest, bool kKeepsNaN = true>
struct Extreme {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kSeed = Limits::has_infinity ? (kLargest ? -1 : 1) * Limits::infinity()
                             : kLargest           ? Limits::min()
                                                  : Limits::max();
  template <class V>
  OPC_INLINE V operator()(V a, V b) const {
    const V winner = (kLargest ? a > b : a < b) ? a : b;
    if constexpr (kKeepsNaN) return a != a ? a : winner;
    return winner;
  }
};
using Max = Extreme<true>;
using Min = Extreme<false>;

// The inputs and outputs hold elements of type Stored, which `load` and `store` widen and narrow.
template <class Stored>
class Slice {
 public:
  using T = Compute<Stored>;
  using V = Vec<T>;
  static constexpr int64_t kWidth = kLanesOf<V>;

  Slice(const SliceBatch& batch, int64_t index) : batch_(batch), index_(index) {}

  const Stored* input(int i) const { return reinterpret_cast<const Stored*>(data(i)); }
  Stored* output(int i) const { return reinterpret_cast<Stored*>(data(batch_.first_output + i)); }
  template <class Total = T>
  Total* total(int i) const {  // one value, or one for each lane if the slices lie abreast
    return reinterpret_cast<Total*>(data(batch_.first_total + i));
  }
  OPC_INLINE void set_total(int i, V v) const {
    if (abreast()) return store(total(i), v);
    *total(i) = v[0];
  }

  OPC_INLINE V given_total(int i) const {  // in Pieces::finish
    return abreast() ? load(total(i)) : splat<V>(*total(i));
  }

  int64_t length() const { return batch_.length; }
  bool abreast() const { return batch_.abreast; }
  bool partial() const { return batch_.partial; }  // its total is yet to be merged with others
  int64_t vectors() const { return abreast() ? length() : (length() + kWidth - 1) / kWidth; }
  int64_t pitch() const { return batch_.pitch; }

  // Calls `f(at)` with the offset of each vector, in order.
  template <class F>
  OPC_INLINE void each(F f) const {
    const int64_t step = pitch(), end = vectors() * step;
    for (int64_t at = 0; at < end; at += step) f(at);
  }

  // Folds `term(at)` over the slice, in a tree that depends on the length alone: four chains hide
  // the latency, and restarting them for each block keeps the rounding errors of a long sum small.
  template <class Op, class F>
  OPC_INLINE V fold(Op op, F term) const {
    constexpr int64_t kBlock = 512;
    const V seed = splat<V>(Op::template kSeed<T>);
    const int64_t step = pitch(), full = abreast() ? length() : length() / kWidth;
    V result = seed;
    int64_t i = 0, at = 0;
    while (i + 4 <= full) {
      V a = seed, b = seed, c = seed, d = seed;
      for (const int64_t end = i + kBlock < full ? i + kBlock : full; i + 4 <= end; i += 4) {
        if (batch_.ahead) prefetch_four(at);
        a = op(a, term(at)), b = op(b, term(at + step));
        c = op(c, term(at + 2 * step)), d = op(d, term(at + 3 * step));
        at += 4 * step;
      }
      result = op(result, op(op(a, b), op(c, d)));
    }
    for (const int64_t end = vectors(); i < end; ++i, at += step) {
      const int64_t valid = i < full ? kWidth : length() % kWidth;
      result = op(result, select(first_lanes(valid), term(at), seed));
    }
    return abreast() ? result : splat<V>(fold_lanes(result, op));
  }

  // Folds the first input as it is.
  template <class Op>
  OPC_INLINE V fold(Op op) const {
    return fold(op, [x = input(0)](int64_t at) { return load(x + at); });
  }

 private:
  char* data(int operand) const { return batch_.data[operand] + index_ * batch_.steps[operand]; }

  OPC_INLINE void prefetch_four(int64_t at) const {
    const Stored* const next = input(0) + at + batch_.ahead;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) __builtin_prefetch(next + i * pitch());
  }

  static OPC_INLINE auto first_lanes(int64_t count) {
    Bits<V> index = {};
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) index[i] = i;
    return index < splat<Bits<V>>(count);
  }

  const SliceBatch& batch_;
  int64_t index_;
};

using FloatSlice = Slice<float>;

// The loop of a functor for operands of `dtype`. It borrows the functor, and if that returns a
// vector, stores it as the first total. With 16-bit floats in kSet, their conversions happen in
// registers; without, the functor sees them as float32, and may use its outputs as scratch.
template <DTypes kSet, class F>
SliceLoop slice_loop(DType dtype, const F& functor) {
  static_assert(std::is_trivially_copy_constructible_v<F>, "a functor captures plain values only");
  constexpr DTypes kOwnLoop = detail::loop_dtypes(kSet);
  const DType wide = compute_type(dtype);
  SliceLoop loop{nullptr, dtype & kOwnLoop ? dtype : wide, wide, &functor, sizeof functor};
  dispatch<kOwnLoop>(loop.dtype, [&](auto element) {
    using S = Slice<decltype(element)>;
    loop.body = [](const void* bytes, const SliceBatch& given, int64_t repeats)
                    __attribute__((flatten)) {
                      // Local copies tell the compiler that the stores cannot change these.
                      const F f = *static_cast<const F*>(bytes);
                      const SliceBatch batch = given;
                      for (int64_t done = 0; done < repeats; ++done) {
                        const S slice(batch, done);
                        if constexpr (std::is_void_v<std::invoke_result_t<const F&, S>>) {
                          f(slice);
                        } else {
                          slice.set_total(0, f(slice));
                        }
                      }
                    };
  });
  return loop;
}

// Runs a functor on every slice of float operands, whole.
template <DTypes kSet, class F>
void map_slices(Plan& plan, const SliceOperands& operands, const F& f) {
  DTypes seen = 0;
  for (Span<View> views : {operands.inputs, operands.outputs}) {
    for (const View& view : views) seen |= view.dtype;
  }
  add_slice_pass(plan, operands, slice_loop<kSet>(seen & (seen - 1) ? kFloat32 : DType(seen), f));
}

// Reduces floats of one dtype to `total`: `first` gives the result for a piece of a slice, and
// `merge` that for a slice of such results.
template <DTypes kSet, class First, class Merge>
void reduce(Plan& plan, Axes axes, Span<View> inputs, const View& total, const First& first,
            const Merge& merge) {
  add_reduction(plan, axes, inputs, total, slice_loop<kSet>(inputs[0].dtype, first),
                slice_loop<kFloat32>(kFloat32, merge));
}

// The functor that folds its one input.
template <class Op>
struct Fold {
  template <class Stored>
  auto operator()(Slice<Stored> slice) const {
    return slice.fold(Op());
  }
};

// Reduces to the sum of `term(slice)(at)`, divided by `divisor`. With a divisor above 1, finite
// terms whose sum overflows are scaled down by a power of two and added again.
template <class Term>
void reduce_terms(Plan& plan, Axes axes, Span<View> inputs, const View& total, int64_t divisor,
                  Term term) {
  const float scale =
      divisor > 1 ? 1 / float(uint64_t{2} << (63 - __builtin_clzll(divisor - 1))) : 1;
  const float whole = float(divisor), rest = whole * scale;
  const auto first = [=](auto s) {
    const auto at = term(s);
    const F32 sum = s.fold(Sum(), at);
    const F32 result = s.partial() ? sum * scale : sum / whole;
    const auto finite = abs(sum) < kInfinity;
    if (scale == 1 || all(finite)) return result;
    const F32 scaled = s.fold(Sum(), [=](int64_t i) { return at(i) * scale; });
    return select(finite, result, s.partial() ? scaled : scaled / rest);
  };
  reduce<kFloats>(plan, axes, inputs, total, first,
                  [=](FloatSlice s) { return s.fold(Sum()) / rest; });
}

}  // namespace opc::OPC_ISA
