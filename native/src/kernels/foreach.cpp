// The same operation on every tensor of a list.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/threads.h"
#include "isa/sweep_list.h"

namespace opc::OPC_ISA {
namespace {

// All functors hold this and nothing else, so that one planner serves them.
struct Scalar {
  union {
    float real;
    int32_t whole;
  };

  template <class V>
  Lane<V> beside(V) const {
    if constexpr (kIsFloat<V>) {
      return real;
    } else {
      return whole;
    }
  }
};

struct Add : Scalar {
  template <class V>
  V operator()(V x) const {
    return x + beside(x);
  }
};

struct Multiply : Scalar {
  template <class V>
  V operator()(V x) const {
    return x * beside(x);
  }
};

struct AddProduct : Scalar {
  template <class V>
  V operator()(V sum, V a, V b) const {
    return sum + beside(a) * a * b;
  }
};

struct Divide : Scalar {
  F32 operator()(F32 x) const { return x / real; }
};

// It steps from the nearer end, so that the weights 0 and 1 are exact.
struct Interpolate : Scalar {
  F32 operator()(F32 start, F32 end) const {
    return real < 0.5f ? mul_add(real, end - start, start) : mul_add(real - 1, end - start, end);
  }
};

struct Root {
  F32 operator()(F32 x) const { return sqrt(x); }
};

// Checks the lists, which come first among the inputs, and declares one output for each member.
SweepList plan_members(Plan& p, DTypes allowed, Span<Loop> loops) {
  const int lists = loops[0].inputs;
  const View first = p.input(0);
  require_dtype(first, allowed);
  SweepList sweeps(p);
  std::vector<View> inputs(lists);
  for (int member = 0; member < p.list_length(); ++member) {
    for (int i = 0; i < lists; ++i) {
      inputs[i] = p.input(member * lists + i);
      require_dtype(inputs[i], first.dtype);
    }
    sweeps.add(p, loops, inputs, {p.output(member, same_shape(inputs), first.dtype)});
  }
  return sweeps;
}

// How the last input gives the members their scalars.
enum class Given { kOne, kOneAsFloat32, kEach };

DTypes scalar_dtypes(DType data, Given given) {
  if (!(data & kFloats)) return given == Given::kEach ? kInt64 : kInt32;
  return given == Given::kOne && data == kFloat16 ? kFloat16 | kFloat32 : kFloat32;
}

void plan_with_scalars(Plan& p, DTypes allowed, Span<Loop> loops, Given given) {
  SweepList sweeps = plan_members(p, allowed, loops);
  const DType dtype = p.input(0).dtype;
  const View last = p.input(p.input_count() - 1);
  require_dtype(last, scalar_dtypes(dtype, given));
  const bool each = given == Given::kEach;
  if (each) require_shape(last, {p.list_length()});
  // A copy in the compute type, which also lasts if an output is that very tensor.
  const View scalars = p.scratch(each ? last.shape : Shape(), compute_type(dtype));
  copy(p, each ? last : last.first(), scalars);
  p.step([sweeps = std::move(sweeps), scalars, each](const Run& run) {
    const char* data = run.data(scalars);
    sweeps.run(run, [=](int member) {
      return load_bytes<Scalar>(data + (each ? member * sizeof(Scalar) : 0));
    });
  });
}

template <class F, DTypes kSet, Given kGiven, DTypes kAlso = 0>
void plan_as(Plan& p) {
  static_assert(sizeof(F) == sizeof(Scalar));
  plan_with_scalars(p, kSet | kAlso, loops_of<kSet, F>(), kGiven);
}

void plan_sqrt(Plan& p) {
  p.step([sweeps = plan_members(p, kFloats, loops_of<kFloats, Root>())](const Run& run) {
    sweeps.run(run, [](int) { return Root(); });
  });
}

struct Unscale {
  float factor;
  bool* found;

  F32 operator()(F32 x) const {
    if (!all(abs(x) < INFINITY)) __atomic_store_n(found, true, __ATOMIC_RELAXED);
    return x * factor;
  }
};

void plan_unscale(Plan& p) {
  SweepList sweeps = plan_members(p, kFloats, loops_of<kFloats, Unscale>());
  const int count = p.list_length();
  const View flag = p.input(count), inv_scale = p.input(count + 1).first();
  same_dtype({flag, inv_scale}, kFloat32);
  if (flag.count() != 1) refuse("found_inf must have one element");
  const View new_flag = p.output(count, flag.shape, kFloat32);
  p.step([sweeps = std::move(sweeps), flag, inv_scale, new_flag](const Run& run) {
    bool found = false;
    const float before = scalar<float>(run, flag);
    const Unscale unscale{scalar<float>(run, inv_scale), &found};
    sweeps.run(run, [&](int) { return unscale; });
    store_bytes(run.data(new_flag), found ? 1.0f : before);
  });
}

enum class Norm { kSum, kEuclidean, kLargest };

double merged(Norm norm, double a, double b) {
  if (norm != Norm::kLargest) return a + b;
  return a > b || std::isnan(a) ? a : b;
}

// The sum of the magnitudes or of the squares, or the largest magnitude.
template <class T>
double measure(const char* data, int64_t count, Norm norm) {
  constexpr int kChains = 4, kWidth = kLanes<float>;
  const T* x = reinterpret_cast<const T*>(data);
  const auto fold = [=](F32 total, F32 v) {
    if (norm == Norm::kEuclidean) return mul_add(v, v, total);
    return norm == Norm::kSum ? total + abs(v) : maximum(total, abs(v));
  };
  F32 totals[kChains] = {};
  int64_t at = 0;
  for (; at + kChains * kWidth <= count; at += kChains * kWidth) {
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) totals[i] = fold(totals[i], load(x + at + i * kWidth));
  }
  for (; at < count; at += kWidth) {
    totals[0] =
        fold(totals[0], at + kWidth > count ? load_first(x + at, count - at) : load(x + at));
  }
  const auto join = [=](F32 a, F32 b) { return norm == Norm::kLargest ? maximum(a, b) : a + b; };
  const F32 lanes = join(join(totals[0], totals[1]), join(totals[2], totals[3]));
  if (norm != Norm::kLargest) return sum_lanes(lanes);
  return any(lanes != lanes) ? NAN
                             : fold_lanes(lanes, [](auto a, auto b) { return a > b ? a : b; });
}

// The elements in any order, without gaps. A tensor that is only permuted needs no copy.
View in_memory_order(Plan& p, const View& x) {
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < x.rank(); ++i) {
    for (int k = i; k > 0 && x.strides[axes[k]] > x.strides[axes[k - 1]]; --k) {
      std::swap(axes[k], axes[k - 1]);
    }
  }
  return dense_input(p, x.permute(axes), x.dtype);
}

void plan_norm(Plan& p) {
  constexpr int64_t kPiece = ListTasks::kTaskElements;
  struct Member {
    Place x, y;
    int64_t count, first_piece;
  };
  const View first = p.input(0), order = p.input(p.list_length()).first();
  require_dtype(first, kFloats);
  require_dtype(order, kFloat32 | kInt64);
  const DType dtype = first.dtype;
  std::vector<Member> members;
  ListTasks tasks;
  int64_t pieces = 0;
  for (int i = 0; i < p.list_length(); ++i) {
    const View x = p.input(i);
    require_dtype(x, dtype);
    const int64_t count = x.count();
    members.push_back({in_memory_order(p, x).place, p.output(i, {1}, dtype).place, count, pieces});
    tasks.add(ceil_div(count, kPiece), std::min(count, kPiece));
    pieces += ceil_div(count, kPiece);
  }
  auto* const measure_piece = dtype == kFloat32   ? measure<float>
                              : dtype == kFloat16 ? measure<Float16>
                                                  : measure<BFloat16>;
  const View totals = p.scratch({pieces}, kFloat64);
  p.step([=, threads = p.threads()](const Run& run) {
    const double power = scalar<double>(run, order);
    const Norm norm = power == INFINITY        ? Norm::kLargest
                      : std::trunc(power) == 1 ? Norm::kSum
                                               : Norm::kEuclidean;
    double* const partial = run.data<double>(totals);
    parallel_for(tasks.count(), threads, [&](int64_t task, int) {
      tasks.each(task, [&](int i, int64_t piece, int64_t end) {
        const Member& member = members[i];
        for (; piece < end; ++piece) {
          const char* data = run.data(member.x) + piece * kPiece * size_of(dtype);
          const int64_t count = std::min(kPiece, member.count - piece * kPiece);
          partial[member.first_piece + piece] = measure_piece(data, count, norm);
        }
      });
    });
    const Converter narrow = converter(kFloat64, dtype);
    for (const Member& member : members) {
      double total = 0;
      for (int64_t piece = 0; piece < ceil_div(member.count, kPiece); ++piece) {
        total = merged(norm, total, partial[member.first_piece + piece]);
      }
      if (norm == Norm::kEuclidean) total = std::sqrt(total);
      narrow(&total, run.data(member.y), 1);
    }
  });
}

constexpr uint32_t kList = OPC_TENSOR_LIST;
constexpr DTypes kNumbers = kFloats | kInt32;
constexpr const char* kOfFloats = "The tensors, of one dtype: float16, bfloat16 or float32.";
constexpr const char* kOfNumbers = "The tensors, of one dtype: floats or int32.";
constexpr const char* kScalar =
    "Its first element counts: float32 for floats, or float16 for float16; int32 for integers.";

Op& with_results(Op& op) {
  return op.output("y", "One result for each tensor, with its shape and dtype.", kList)
      .elementwise();
}

Op& with_scalar(Op& op, const char* x) {
  return with_results(op.input("x", x, kList).input("scalar", kScalar));
}

Op& with_scalars(Op& op, const char* x) {
  const char* const scalars =
      "A vector with a number for each tensor: float32, or int64 for int32.";
  return with_results(op.input("x", x, kList).input("scalars", scalars));
}

}  // namespace

OPC_KERNELS(ops) {
  with_scalar(ops.add("foreach_add_scalar", "Adds one number to every tensor. Integers wrap."),
              "The tensors, of one dtype: floats, int8, uint8, int16 or int32.")
      .plan(plan_as<Add, kNumbers, Given::kOne, kInt8 | kUInt8 | kInt16>);
  with_scalar(
      ops.add("foreach_mul_scalar", "Multiplies every tensor by one number. Integers wrap."),
      kOfNumbers)
      .plan(plan_as<Multiply, kNumbers, Given::kOne>);
  with_scalar(ops.add("foreach_div_scalar", "Divides every tensor by one number."), kOfFloats)
      .plan(plan_as<Divide, kFloats, Given::kOne>);

  with_scalars(ops.add("foreach_add_scalar_list", "Adds a number of its own to each tensor."),
               kOfNumbers)
      .plan(plan_as<Add, kNumbers, Given::kEach>);
  with_scalars(ops.add("foreach_mul_scalar_list", "Multiplies each tensor by a number of its own."),
               kOfNumbers)
      .plan(plan_as<Multiply, kNumbers, Given::kEach>);
  with_scalars(ops.add("foreach_div_scalar_list", "Divides each tensor by a number of its own."),
               kOfFloats)
      .plan(plan_as<Divide, kFloats, Given::kEach>);

  with_results(ops.add("foreach_sqrt", "Takes the square root of every tensor.")
                   .input("x", kOfFloats, kList))
      .plan(plan_sqrt);

  with_results(ops.add("foreach_addcmul_scalar",
                       "Computes x1 + scalar * x2 * x3 for every member. Integers wrap.")
                   .input("x1", kOfNumbers, kList)
                   .input("x2", "The first factors, with the shapes and dtype of x1.", kList)
                   .input("x3", "The second factors, with the shapes and dtype of x1.", kList)
                   .input("scalar", kScalar))
      .plan(plan_as<AddProduct, kNumbers, Given::kOne>);

  with_results(ops.add("foreach_lerp_scalar", "Interpolates from x1 to x2 for every member.")
                   .input("x1", kOfFloats, kList)
                   .input("x2", "The values at weight 1, with the shapes and dtype of x1.", kList)
                   .input("weight", "Its first element is the share of x2: float32."))
      .plan(plan_as<Interpolate, kFloats, Given::kOneAsFloat32>);

  ops.add("foreach_norm", "Takes the norm of each tensor, over all its elements.")
      .input("x", kOfFloats, kList)
      .input("scalar", "The order, float32 or int64: 1, infinity, or anything else for 2.")
      .output("y", "The norms, each with the shape (1,) and the dtype of x.", kList)
      .plan(plan_norm);

  ops.add("foreach_non_finite_check_and_unscale",
          "Multiplies gradients by inv_scale, and sets found_inf to 1 if any was not finite.")
      .input("scaled_grads", kOfFloats, kList)
      .input("found_inf", "The flag that earlier calls left: one float32 element.")
      .input("inv_scale", "Its first element is the reciprocal of the loss scale: float32.")
      .output("scaled_grads", "The gradients, unscaled.", kList, "scaled_grads")
      .output("found_inf", "The new flag.", 0, "found_inf")
      .elementwise()
      .plan(plan_unscale);
}

}  // namespace opc::OPC_ISA
