// The gated activations of a transformer's feed-forward layer.
#include <cstring>

#include "isa/elementwise.h"
#include "isa/lines.h"
#include "isa/math.h"
#include "isa/pairs.h"
#include "isa/strided.h"

namespace opc::OPC_ISA {
namespace {

OPC_INLINE F32 silu(F32 a, float alpha) { return a * sigmoid(alpha * a); }
OPC_INLINE F32 gelu(F32 a, float) { return a * normal_cdf(a); }
OPC_INLINE F32 gelu_tanh(F32 a, float) { return a * sigmoid(gelu_logit(a)); }
OPC_INLINE F32 relu(F32 a, float) { return max(0, a); }

template <F32 (*activate)(F32, float)>
struct Gated {
  float alpha, limit, bias;

  OPC_INLINE F32 operator()(F32 a, F32 b) const {
    return activate(min(limit, a), alpha) * (max(-limit, min(limit, b)) + bias);
  }
};

// Calls `use` with the functor that the attributes ask for.
template <class Use>
void with_functor(const Plan& p, float limit, float bias, Use use) {
  const float alpha = p.f32("alpha");
  if (p.is("activation", "silu")) {
    if (alpha != 1 || limit < kInfinity) return use(long_chain(Gated<silu>{alpha, limit, bias}));
    return use(long_chain([=](F32 a, F32 b) { return a * sigmoid(a) * (b + bias); }));  // SwiGLU
  }
  if (p.is("activation", "gelu")) return use(Gated<gelu>{alpha, limit, bias});
  if (p.is("activation", "gelu_tanh")) return use(long_chain(Gated<gelu_tanh>{alpha, limit, bias}));
  use(Gated<relu>{alpha, limit, bias});
}

void add_apart(Plan& p, const View& gate, const View& linear, float limit, float bias) {
  const View y = p.output(0, gate.shape, gate.dtype);
  with_functor(p, limit, bias, [&](auto f) { map_views<kFloats>(p, {gate, linear}, {y}, f); });
}

// Widens `count` pairs into two arrays, which it pads with zeros to a whole vector.
template <class T>
void split_pairs(const char* pairs, int64_t count, float* even, float* odd) {
  constexpr int64_t n = kLanes<float>, kBytes = 2 * n * sizeof(T);
  for (int64_t at = 0; at < count; at += n, pairs += kBytes) {
    prefetch(pairs + 2 * kAheadBytes, kBytes);
    Pair v;
    if (count - at >= n) {
      v = load_apart(reinterpret_cast<const T*>(pairs));
    } else {
      T padded[2 * n] = {};
      std::memcpy(padded, pairs, (count - at) * 2 * sizeof(T));
      v = load_apart(padded);
    }
    store(even + at, v.first), store(odd + at, v.second);
  }
}

// The elementwise scheduler would gather each part on its own, an element at a time.
template <class F>
void add_interleaved(Plan& p, const View& x, const View& y, const F& f) {
  constexpr int64_t kPiece = 256;
  const int64_t length = y.shape[y.rank() - 1], gate = p.flag("activate_left") ? 0 : kPiece;
  const Lines from(x), to(y);
  const Converter narrow = converter(kFloat32, y.dtype);
  const Loop::Body body = loops_of<kFloat32, F>()[0].body;
  auto split = split_pairs<float>;
  dispatch<kFloats>(x.dtype, [&](auto element) { split = split_pairs<decltype(element)>; });
  add_pieces(
      p, {y.count() / length, length, kPiece}, 2 * kPiece, [=](const Run& run, const Piece& piece) {
        float* const parts = piece.buffer;
        split(from.at(run, piece.line, 2 * piece.col), piece.count, parts, parts + kPiece);
        char* const data[] = {(char*)(parts + gate), (char*)(parts + kPiece - gate), (char*)parts};
        body(&f, data, round_up(piece.count, kLanes<float>));
        narrow(parts, to.at(run, piece.line, piece.col), piece.count);
      });
}

void plan_gated_activation(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kFloats);
  const int last = x.rank() - 1;
  if (last < 0 || x.shape[last] % 2) {
    refuse("x has shape %s, but needs a last axis of even length", x.shape.text().c_str());
  }
  if (!(p.f64("limit") > 0)) refuse("limit is %g, but must be above 0", p.f64("limit"));
  const int64_t half = x.shape[last] / 2;
  const float limit = p.f32("limit"), bias = p.f32("bias");
  const View first = x.slice(last, 0, half), second = x.slice(last, half, half);
  if (!p.flag("interleaved") || x.count() == 0) {
    const bool left = p.flag("activate_left");
    return add_apart(p, left ? first : second, left ? second : first, limit, bias);
  }
  const View output = p.output(0, first.shape, x.dtype), pairs = with_dense_lines(p, x);
  const Staged y(p, output, has_dense_lines(output));
  with_functor(p, limit, bias, [&](auto f) { add_interleaved(p, pairs, y.view(), f); });
  y.finish(p);
}

void plan_gated_product(Plan& p) {
  const View a = p.input(0), b = p.input(1);
  same_dtype({a, b}, kFloats);
  same_shape({a, b});
  add_apart(p, a, b, kInfinity, -0.0f);  // adding -0 changes no value, not even a zero
}

Op& with_activation(Op& op) {
  return op.attr("activation", "silu", "The function of the gate.", "silu,gelu,gelu_tanh,relu")
      .attr("alpha", 1.0, "Scales the argument of silu's sigmoid.");
}

}  // namespace

OPC_KERNELS(ops) {
  with_activation(ops.add("gated_activation",
                          "Activates one half of each row, and multiplies it by the other."))
      .input("x",
             "The gate and the linear part, along the last axis: float16, bfloat16 or float32.")
      .output("y", "The result, with half as many columns.")
      .attr("activate_left", true, "The gate comes first.")
      .attr("interleaved", false, "The two parts take turns, and are no halves.")
      .attr("limit", double(kInfinity),
            "The gate is clipped to it, and the other part to its size.")
      .attr("bias", 0.0, "Added to the linear part once it is clipped.")
      .plan(plan_gated_activation);

  with_activation(ops.add("gated_product", "Activates one tensor, and multiplies it by another."))
      .input("a", "The gate: float16, bfloat16 or float32.")
      .input("b", "The linear part, with the shape and dtype of a.")
      .output("y", "The result, with the shape and dtype of a.")
      .elementwise()
      .plan(plan_gated_product);
}

}  // namespace opc::OPC_ISA
