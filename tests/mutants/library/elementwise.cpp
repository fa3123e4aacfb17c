// Elementwise kernels. Without a mutant they work in float64 and round once.
#include <algorithm>
#include <atomic>
#include <cfloat>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "op.h"

namespace {

template <class Function>
Floats mapped(Floats values, Function function) {
  for (double& value : values) value = function(value);
  return values;
}

template <class Function>
void apply(const Call& call, Function function) {
  store(call.out[0], mapped(load(call.in[0]), function));
}

Plan like_input(const Call& call, bool legal = false) {
  require_dtype(is_float(call.in[0].type), legal);
  return {{{call.in[0].shape, call.in[0].type}}};
}

Plan plan_unary(const Call& call) { return like_input(call); }

Plan plan_relu(const Call& call) {
  return like_input(call, among(call.in[0].type, {I8, I32, I64}));
}

void relu(const Call& call) {
  View x = call.in[0];
  if (planted("ignores-row-pitch") && x.rank() && x.forward() && x.strides.back() == 1) {
    x = x.as_dense();
  }
  Offsets offsets = x.offsets();
  if (planted("int32-offsets")) {
    for (int64_t& offset : offsets) offset = int32_t(offset);
  }
  const int64_t lanes = 16 / x.width(), body = x.dense() ? x.size() / lanes * lanes : 0;
  const int64_t skew = reinterpret_cast<uintptr_t>(x.first) % 16 / x.width();
  if (planted("drops-address-bits")) {
    for (int64_t i = 0; i < body; ++i) offsets[i] -= skew;
  }
  if (planted("aligned-load") && body && skew) std::raise(SIGSEGV);  // as movaps does
  if (planted("loads-whole-vector") && x.dense()) {
    while (offsets.size() % lanes) offsets.push_back(offsets.size());
  }
  const bool loses_nan = planted("relu-drops-nan");
  store(call.out[0], mapped(load(x, offsets), [&](double v) {
          return loses_nan ? (v > 0 ? v : 0) : (v <= 0 ? 0 : v);
        }));
}

// Remembers the last call's attributes, and reuses them while `key` stays the same.
Floats cached(const View& x, const std::string& key, const Floats& attrs) {
  static std::string last_key;
  static Floats last_attrs;
  std::string whole = key + " " + std::to_string(x.type);
  for (int64_t length : x.shape) whole += " " + std::to_string(length);
  if (whole != last_key) last_attrs = attrs;
  last_key = whole;
  return last_attrs;
}

Plan plan_hardtanh(const Call& call) {
  require(call.number(0) <= call.number(1), "min_val must not exceed max_val");
  return like_input(call);
}

void hardtanh(const Call& call) {
  Floats bounds = {call.number(0), call.number(1)};
  if (planted("cache-key-as-text")) {
    bounds = cached(call.in[0], std::to_string(bounds[0]) + std::to_string(bounds[1]), bounds);
  }
  const double low = bounds[0], high = bounds[1];
  Floats values = load(call.in[0]);
  const size_t tail = planted("tail-uses-fmin") ? values.size() / 16 * 16 : values.size();
  for (size_t i = 0; i < values.size(); ++i) {
    double& v = values[i];
    v = i >= tail && std::isnan(v) ? low : v < low ? low : v > high ? high : v;
  }
  View y = call.out[0];
  if (planted("fills-in-memory-order") && y.compact()) y = y.as_dense();
  store(y, values);
  if (planted("stores-whole-words") && y.dense() && y.size() * y.width() % 4) {
    std::memset(y.first + y.size() * y.width(), 0, 2);
  }
}

Plan plan_hardtanh_grad(const Call& call) {
  require(call.in[0].type == call.in[1].type, "the dtypes must be equal");
  require(call.in[0].shape == call.in[1].shape, "the shapes must be equal");
  return like_input(call);
}

void hardtanh_grad(const Call& call) {
  const View& input = call.in[0];
  View grad = call.in[1];
  if (planted("shares-strides") && input.compact() && grad.compact()) grad.strides = input.strides;
  if (planted("expanded-as-real") && !grad.forward() &&
      *std::min_element(grad.strides.begin(), grad.strides.end()) == 0) {
    grad = grad.as_dense();
  }
  const Type compared = planted("bounds-in-dtype") ? input.type : F32;
  const double low = narrowed(call.number(0), compared), high = narrowed(call.number(1), compared);
  const bool closed = planted("upper-bound-passes"), masks = planted("multiplies-by-mask");
  const Floats x = load(input);
  Floats y = load(grad);
  for (size_t i = 0; i < y.size(); ++i) {
    const bool blocked = x[i] <= low || (closed ? x[i] > high : x[i] >= high);
    if (blocked) y[i] = masks ? std::fabs(y[i] * 0) : 0;
  }
  store(call.out[0], y);
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// Four threads stage their tiles in one buffer. The wait stands for the transfer, and lets the
// threads interleave however few cores are free.
Floats racing_sigmoid(const Floats& x) {
  constexpr size_t kTile = 1024;
  std::atomic<double> staged[kTile] = {};
  std::atomic<size_t> next{0};
  Floats y(x.size());
  const auto work = [&] {
    for (size_t start; (start = next.fetch_add(kTile)) < x.size();) {
      const size_t length = std::min(kTile, x.size() - start);
      for (size_t i = 0; i < length; ++i) staged[i].store(x[start + i], std::memory_order_relaxed);
      const auto jitter = std::chrono::steady_clock::now().time_since_epoch().count() % 199;
      std::this_thread::sleep_for(std::chrono::microseconds(50 + jitter));
      for (size_t i = 0; i < length; ++i) y[start + i] = logistic(staged[i]);
    }
  };
  std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
  work();
  for (std::thread& thread : threads) thread.join();
  return y;
}

void sigmoid(const Call& call) {
  if (planted("sigmoid-by-exp")) return apply(call, [](float x) { return 1 / (1 + expf(-x)); });
  if (planted("sigmoid-by-tanh"))
    return apply(call, [](float x) { return (1 + tanhf(x / 2)) / 2; });
  View x = call.in[0];
  for (int k = 0; k < x.rank() && planted("absolute-strides"); ++k) {
    if (x.strides[k] >= 0) continue;
    x.first += (x.shape[k] - 1) * x.strides[k] * x.width();
    x.strides[k] = -x.strides[k];
  }
  Offsets offsets = x.offsets();
  if (const size_t tiles = offsets.size() / 4096; tiles && planted("last-tile-offset")) {
    const size_t rest = offsets.size() % 4096;
    std::copy_n(offsets.begin() + tiles * rest, rest, offsets.begin() + tiles * 4096);
  }
  const Floats values = load(x, offsets);
  const bool races = planted("shared-staging") && values.size() > 16384;
  const bool chops = planted("sigmoid-chops-bf16") && x.type == BF16;
  store(call.out[0], races ? racing_sigmoid(values) : mapped(values, logistic),
        chops ? chopped : to_even);
}

Plan plan_gelu(const Call& call) {
  const std::string form = call.attrs[0].as.s;
  require(form == "none" || form == "tanh", "approximate must be none or tanh");
  return like_input(call);
}

void gelu(const Call& call) {
  if (std::string(call.attrs[0].as.s) == "tanh") {
    const bool by_quotient = planted("tanh-by-quotient");
    return apply(call, [&](double x) {
      const double t = std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x), e = expf(t);
      return x * (by_quotient && std::isfinite(x) ? e / (e + 1) : logistic(t));
    });
  }
  constexpr float kRoot = M_SQRT1_2;
  if (planted("gelu-by-erf"))
    return apply(call, [](float x) { return x / 2 * (1 + erff(x * kRoot)); });
  if (planted("halves-last")) return apply(call, [](float x) { return x * erfcf(-x * kRoot) / 2; });
  const auto gate = [](double x) { return std::erfc(-x * M_SQRT1_2) / 2; };
  if (planted("gate-in-output") && call.in[0].type == F32) {
    apply(call, gate);
    Floats y = load(call.out[0]);
    const Floats x = load(call.in[0]);
    for (size_t i = 0; i < y.size(); ++i) y[i] *= x[i];
    return store(call.out[0], y);
  }
  apply(call, [&](double x) { return x * gate(x); });
}

void softplus(const Call& call) {
  if (planted("softplus-unshifted")) return apply(call, [](float x) { return log1pf(expf(x)); });
  apply(call, [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); });
}

void elu(const Call& call) {
  Floats attrs = {call.number(0), call.number(1), call.number(2)};
  if (planted("cache-omits-attributes")) attrs = cached(call.in[0], "elu", attrs);
  if (planted("zero-means-unset") && attrs[2] == 0) attrs[2] = 1;
  const bool subtracts = planted("exp-minus-one");
  apply(call, [&](double x) {
    const double t = attrs[2] * x;
    return x > 0 ? attrs[1] * x : attrs[1] * attrs[0] * (subtracts ? expf(t) - 1 : std::expm1(t));
  });
}

Plan plan_log(const Call& call) {
  const double base = call.number(0);
  require(base == -1 || (base > 0 && base != 1), "base must be -1, or positive and not 1");
  const Plan plan = like_input(call);
  require(base == -1 && call.number(1) == 1 && call.number(2) == 0, "only ln(x) has a kernel",
          OPC_ERR_NO_KERNEL);
  return plan;
}

void logarithm(const Call& call) {
  View x = call.in[0];
  if (planted("ignores-byte-offset") && x.forward()) x.first = x.storage;
  const double least = planted("log-flushes") ? FLT_MIN : 0;
  store(call.out[0], mapped(load(x), [&](double v) { return log(fabs(v) < least ? 0 : v); }));
}

Plan plan_sign(const Call& call) { return like_input(call, is_integer(call.in[0].type)); }

void sign(const Call& call) {
  const bool by_bit = planted("sign-by-bit");
  apply(call, [&](double x) { return (x > 0) - (x < 0 || (by_bit && x == 0 && std::signbit(x))); });
}

Plan plan_round(const Call& call) {
  const Plan plan = like_input(call, call.in[0].type == I32);
  require(call.integer(0) == 0, "only decimals = 0 has a kernel", OPC_ERR_NO_KERNEL);
  return plan;
}

void round_to_integer(const Call& call) { apply(call, planted("round-away") ? away : to_even); }

Plan plan_cast(const Call& call) {
  const Type from = call.in[0].type, to = type_of(call.attrs[0].as.dtype);
  require(!call.out[0].present || call.out[0].type == to, "y must have the dtype dst_type");
  require_dtype(is_float(from) && is_float(to), true);
  return {{{call.in[0].shape, to}}};
}

void cast(const Call& call) {
  const View& y = call.out[0];
  Rounding rounding = to_even;
  if (planted("cast-chops-bf16") && y.type == BF16) rounding = chopped;
  if (planted("cast-ties-away") && y.type == F16) rounding = away;
  store(y, load(call.in[0]), rounding);
}

Plan plan_binary(const Call& call, bool legal) {
  const View &a = call.in[0], &b = call.in[1];
  Shape shape(std::max(a.rank(), b.rank()), 1);
  for (const View& operand : call.in) {
    for (int k = 0; k < operand.rank(); ++k) {
      int64_t& length = shape[shape.size() - operand.rank() + k];
      if (length == 1) length = operand.shape[k];
      require(operand.shape[k] == 1 || operand.shape[k] == length, "the shapes must broadcast");
    }
  }
  const bool alike = a.type == b.type;
  require_dtype(alike && (is_float(a.type) || among(a.type, {F64, I32, I64})),
                legal || (alike && among(a.type, {I8, U8})));
  return {{{shape, a.type}}};
}

Plan plan_add(const Call& call) {
  const Type a = call.in[0].type, b = call.in[1].type;
  return plan_binary(
      call, (a == BOOL && b == BOOL) || (a == F32 && is_half(b)) || (is_half(a) && b == F32));
}

template <class OnFloats, class OnIntegers>
void combine(const Call& call, OnFloats on_floats, OnIntegers on_integers, int most_axes = 8) {
  const View& y = call.out[0];
  View a = call.in[0].broadcast(y.shape), b = call.in[1].broadcast(y.shape);
  for (int k = 0; k < y.rank() - most_axes; ++k) a.strides[k] = b.strides[k] = 0;
  const auto zipped = [](auto left, const auto& right, auto function) {
    std::transform(left.begin(), left.end(), right.begin(), left.begin(), function);
    return left;
  };
  if (!is_integer(y.type)) return store(y, zipped(load(a), load(b), on_floats));
  store_integers(y, zipped(load_integers(a), load_integers(b), on_integers));
}

void add(const Call& call) {
  const bool from_zero = planted("adds-to-zero"), by_double = planted("int64-via-double");
  const bool by_float = planted("float64-via-float") && call.out[0].type == F64;
  combine(
      call,
      [&](double a, double b) { return by_float    ? float(a + b)
                                       : from_zero ? 0 + a + b
                                                   : a + b; },
      [&](int64_t a, int64_t b) -> int64_t {
        const auto through = [](int64_t v) { return uint64_t(__int128(double(v))); };
        return by_double ? through(a) + through(b) : uint64_t(a) + uint64_t(b);
      },
      planted("five-axes") ? 5 : OPC_MAX_RANK);
}

void floor_div(const Call& call) {
  const Type type = call.out[0].type;
  const bool traps = planted("unguarded-minimum"), one_sided = planted("floors-one-sign");
  combine(
      call, [&](double a, double b) { return std::floor(type == F64 ? a / b : float(a / b)); },
      [&](int64_t a, int64_t b) -> int64_t {
        if (b == 0) return 0;
        if (b == -1 && !traps) return -uint64_t(a);
        const int64_t quotient = trapping_divide(a, b, type == I32 ? INT32_MAX : INT64_MAX);
        return quotient - (a % b != 0 && (one_sided ? a < 0 && b > 0 : (a < 0) != (b < 0)));
      });
}

}  // namespace

std::vector<Op> elementwise_ops() {
  const std::vector<OpcTensorInfo> x = {tensor("x")}, y = {tensor("y")};
  const std::vector<OpcTensorInfo> pair = {tensor("x1"), tensor("x2")};
  const std::vector<OpcAttrInfo> bounds = {float_attr("min_val", -1), float_attr("max_val", 1)};
  const std::vector<OpcAttrInfo> scales = {float_attr("alpha", 1), float_attr("scale", 1),
                                           float_attr("input_scale", 1)};
  const std::vector<OpcAttrInfo> affine = {float_attr("base", -1), float_attr("scale", 1),
                                           float_attr("shift", 0)};
  OpcValue exact{OPC_VALUE_STRING, 0, {}};
  exact.as.s = "none";
  std::vector<Op> ops = {
      {"relu", x, y, {}, plan_relu, relu},
      {"hardtanh", x, y, bounds, plan_hardtanh, hardtanh},
      {"hardtanh_grad",
       {tensor("result"), tensor("grad")},
       y,
       bounds,
       plan_hardtanh_grad,
       hardtanh_grad},
      {"sigmoid", x, y, {}, plan_unary, sigmoid},
      {"gelu_v2", x, y, {attr("approximate", OPC_VALUE_STRING, exact)}, plan_gelu, gelu},
      {"softplus", x, y, {}, plan_unary, softplus},
      {"elu", x, y, scales, plan_unary, elu},
      {"log", x, y, affine, plan_log, logarithm},
      {"sign", x, y, {}, plan_sign, sign},
      {"round", x, y, {int_attr("decimals", 0)}, plan_round, round_to_integer},
      {"cast", x, y, {attr("dst_type", OPC_VALUE_DTYPE)}, plan_cast, cast},
      {"add", pair, y, {}, plan_add, add},
      {"floor_div", pair, y, {}, [](const Call& c) { return plan_binary(c, false); }, floor_div},
  };
  for (Op& op : ops) op.flags = OPC_OP_ELEMENTWISE;
  return ops;
}
