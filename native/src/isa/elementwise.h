// Turns a functor over vectors into an elementwise kernel. This is the header that kernels include.
//
// A functor takes one vector for each input and returns a vector, `results(a, b, ...)` for several
// outputs, or `as_bool(mask)` for a bool one. A generic lambda is instantiated for each compute
// type of kSet. It captures plain values only.
#pragma once

#include <utility>

#include "core/op.h"
#include "isa/memory.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {

template <class V, int N>
struct Results {
  V values[N];
};
template <class V, class... Rest>
OPC_INLINE Results<V, 1 + sizeof...(Rest)> results(V first, Rest... rest) {
  return {{first, rest...}};
}

template <class Mask>
struct BoolResult {
  Mask mask;
};
template <class Mask>
OPC_INLINE BoolResult<Mask> as_bool(Mask mask) {
  return {mask};
}

// Marks a functor with a long chain of arithmetic and no branch, such as an exponential. Its loop
// works on several vectors at once, which hides the chain's latency but takes longer to compile.
template <class F>
struct LongChain : F {};
template <class F>
LongChain<F> long_chain(const F& f) {
  return {f};
}

enum MapFlags : unsigned {
  kBroadcast = 1,    // inputs broadcast as in numpy, rather than having one shape
  kMixedFloats = 2,  // inputs may mix float16, bfloat16 and float32, which gives float32
};

namespace detail {

// Stores a functor's result, or the two results for the even and the odd elements of bfloat16.
template <class V>
struct Writer {
  static constexpr int kCount = 1;
  template <class T, class... Odd>
  static OPC_INLINE void write(char* const* data, int64_t at, V v, Odd... odd) {
    if constexpr (sizeof...(Odd) == 0) {
      store(reinterpret_cast<T*>(data[0]) + at, v);
    } else {
      store_even_odd(reinterpret_cast<T*>(data[0]) + at, v, odd...);
    }
  }
};
template <class V, int N>
struct Writer<Results<V, N>> {
  static constexpr int kCount = N;
  template <class T, class... R>
  static OPC_INLINE void write(char* const* data, int64_t at, const R&... r) {
#pragma GCC unroll 12
    for (int i = 0; i < N; ++i) Writer<V>::template write<T>(data + i, at, r.values[i]...);
  }
};
template <class Mask>
struct Writer<BoolResult<Mask>> {
  static constexpr int kCount = 1;
  template <class T>
  static OPC_INLINE void write(char* const* data, int64_t at, BoolResult<Mask> r) {
    store_mask(reinterpret_cast<Bool8*>(data[0]) + at, r.mask);
  }
  template <class T>
  static OPC_INLINE void write(char* const* data, int64_t at, BoolResult<Mask> even,
                               BoolResult<Mask> odd) {
    store_bytes(data[0] + at, high_halves((U32)((even.mask & 1 << 16) | (odd.mask & 1 << 24))));
  }
};

template <class R>
constexpr bool kIsBool = false;
template <class Mask>
constexpr bool kIsBool<BoolResult<Mask>> = true;

template <class F>
constexpr int kVectorsAtOnce = 1;
template <class F>
constexpr int kVectorsAtOnce<LongChain<F>> = kHasFma ? 4 : 1;

template <class F, class V, class... Arguments>
constexpr size_t arity() {
  if constexpr (std::is_invocable_v<const F&, V, Arguments...>) {
    return 1 + sizeof...(Arguments);
  } else {
    static_assert(sizeof...(Arguments) < kMaxOperands, "the functor does not take these vectors");
    if constexpr (sizeof...(Arguments) < kMaxOperands) return arity<F, V, V, Arguments...>();
  }
}

template <class T, class F, class = std::make_index_sequence<arity<F, Vec<Compute<T>>>()>>
struct LoopFor;

template <class T, class F, size_t... I>
struct LoopFor<T, F, std::index_sequence<I...>> {
  using V = Vec<Compute<T>>;
  using Result = decltype(std::declval<const F&>()((void(I), V{})...));
  static constexpr int kInputs = sizeof...(I), kOutputs = Writer<Result>::kCount;
  static constexpr bool kPaired = std::is_same_v<T, BFloat16>;
  static constexpr int kVectors = kPaired ? 2 : 1, kStep = kLanesOf<V> * kVectors;
  static constexpr bool kReachesFar = !kIsBool<Result>;  // a vector's bools are too few to stream

  static void body(const void* functor, char* const* data, int64_t count) {
    run(functor, data, count, Reach::kCached);
  }

  OPC_ONE_COPY static void run(const void* functor, char* const* data, int64_t count, Reach reach) {
    // Local copies tell the compiler that the stores cannot change these.
    const F f = *static_cast<const F*>(functor);
    const T* const inputs[] = {reinterpret_cast<const T*>(data[I])...};
    char* outputs[kOutputs];
    for (int i = 0; i < kOutputs; ++i) outputs[i] = data[kInputs + i];
    int64_t at = 0;
    if constexpr (constexpr int n = kVectorsAtOnce<F> / kVectors; n > 1) {
      for (; at + n * kStep <= count; at += n * kStep) steps<n>(f, inputs, outputs, at, reach);
    }
    for (; at < count; at += kStep) steps<1>(f, inputs, outputs, at, reach);
  }

  // All is computed before anything is stored, so that the compiler may interleave the steps.
  template <int kCount>
  static OPC_INLINE void steps(const F& f, const T* const* inputs, char* const* outputs,
                               int64_t start, Reach reach) {
    const int64_t at = start + (kCount - 1) * kStep;
    if constexpr (kCount == 0) {
      return;
    } else if constexpr (kPaired) {
      const Result even = f(load_even(inputs[I] + at)...), odd = f(load_odd(inputs[I] + at)...);
      steps<kCount - 1>(f, inputs, outputs, start, reach);
      finish(inputs, outputs, at, reach, even, odd);
    } else {
      const Result result = f(load(inputs[I] + at)...);
      steps<kCount - 1>(f, inputs, outputs, start, reach);
      finish(inputs, outputs, at, reach, result);
    }
  }

  template <class... R>
  static OPC_INLINE void finish(const T* const* inputs, char* const* outputs, int64_t at,
                                Reach reach, const R&... results) {
    if (kReachesFar && __builtin_expect(reach != Reach::kCached, 0)) {
      (__builtin_prefetch(inputs[I] + at + kAheadBytes / sizeof(T)), ...);
      if constexpr (kOutputs == 1 && kReachesFar) {
        if (reach == Reach::kPrefetchAndStream) {
          char narrowed[kStep * sizeof(T)];
          char* const buffer = narrowed;
          Writer<Result>::template write<T>(&buffer, 0, results...);
          return stream_bytes<sizeof narrowed>(outputs[0] + at * sizeof(T), narrowed);
        }
      }
    }
    Writer<Result>::template write<T>(outputs, at, results...);
  }

  static constexpr DType kOutput = kIsBool<Result> ? kBool : kDTypeOf<T>;
  static constexpr Loop kLoop = {
      body, kStep, kInputs, kOutputs, kDTypeOf<T>, kOutput, kReachesFar ? run : nullptr};
};

// The dtypes that get a loop: the compute types, and on the fast instruction sets the 16-bit
// floats, whose conversions then happen in registers.
constexpr DTypes loop_dtypes(DTypes set) {
  return compute_types(set) | (kHasFma ? set & kFloats : 0);
}

// Peels the members off kSet one by one, lowest first.
template <class F, DTypes kSet, DType... kPeeled>
struct LoopList : LoopList<F, kSet&(kSet - 1), kPeeled..., DType(kSet & (~kSet + 1))> {};
template <class F, DType... kPeeled>
struct LoopList<F, 0, kPeeled...> {
  static constexpr Loop kLoops[] = {LoopFor<Storage<kPeeled>, F>::kLoop...};
};

// Checks the call, declares the outputs and adds the sweep. Not a template, to keep builds short.
void map_call(Plan& plan, DTypes allowed, unsigned flags, Span<Loop> loops, const void* functor,
              size_t functor_size);
const Loop& pick_loop(Span<Loop> loops, Span<View> inputs, Span<View> outputs);

}  // namespace detail

// The loops of a functor type for a set of dtypes.
template <DTypes kSet, class F>
Span<Loop> loops_of() {
  static_assert(std::is_trivially_copy_constructible_v<F>, "a functor captures plain values only");
  static_assert(sizeof(F) <= kMaxFunctorBytes && alignof(F) <= alignof(std::max_align_t),
                "a functor captures a few scalars, and no vectors");
  constexpr auto& list = detail::LoopList<F, detail::loop_dtypes(kSet)>::kLoops;
  return {list, int(sizeof list / sizeof(Loop))};
}

// A whole kernel. The inputs that are present must share a dtype from kSet and a shape; the outputs
// get that shape, and that dtype or bool.
template <DTypes kSet, class F>
void map(Plan& plan, const F& f, unsigned flags = 0) {
  detail::map_call(plan, kSet, flags, loops_of<kSet, F>(), &f, sizeof f);
}

// For a kernel that checks its own arguments. The views may have any dtypes, and the inputs are
// broadcast to the outputs' shape. The functor runs in the widest compute type among the inputs,
// with floats wider than integers, or in the widest of kSet if kSet lacks that one.
template <DTypes kSet, class F>
void map_views(Plan& plan, Span<View> inputs, Span<View> outputs, const F& f) {
  const Loop& loop = detail::pick_loop(loops_of<kSet, F>(), inputs, outputs);
  add_sweep(plan, loop, inputs, outputs, &f, sizeof f);
}

// As map_views, but the caller runs it from a step, with a functor of type F.
template <DTypes kSet, class F>
Sweep make_sweep(Plan& plan, Span<View> inputs, Span<View> outputs) {
  return {plan, detail::pick_loop(loops_of<kSet, F>(), inputs, outputs), inputs, outputs};
}

// As map_views, with the functor that `make(run)` returns: it can read `scalar<T>(run, view)`.
template <DTypes kSet, class Make>
void map_views_with(Plan& plan, Span<View> inputs, Span<View> outputs, Make make) {
  using F = std::invoke_result_t<const Make&, const Run&>;
  plan.step([sweep = make_sweep<kSet, F>(plan, inputs, outputs), make](const Run& run) {
    const F f = make(run);
    sweep.run(run, &f);
  });
}

}  // namespace opc::OPC_ISA
