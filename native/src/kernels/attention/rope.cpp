// Rotary position embeddings. A token's row of each table is widened once, for all of its heads.
#include <cstring>

#include "core/op.h"
#include "isa/lines.h"
#include "isa/matrices.h"
#include "isa/pairs.h"

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kWidth = kLanes<float>;

// A token's angles, which can be read to the end of a vector.
struct Angles {
  float *cos, *sin;

  OPC_INLINE Pair turn(F32 a, F32 b, int64_t at) const {
    const F32 c = load(cos + at), s = load(sin + at);
    return {mul_add(a, c, -(b * s)), mul_add(b, c, a * s)};
  }
};

// Some heads of one token. The steps are in elements.
template <class T>
struct Heads {
  const T* x;
  T* y;
  int64_t count, x_step, y_step, pairs, width;
};

// Turns one vector of pairs, from the pair `at` on. In the style "half" they lie `apart`.
template <bool kInterleaved, class T>
OPC_INLINE void turn_vector(const T* x, T* y, int64_t apart, Angles angles, int64_t at) {
  if constexpr (kInterleaved) {
    const Pair v = load_apart(x + 2 * at);
    store_together(y + 2 * at, angles.turn(v.first, v.second, at));
  } else {
    const Pair v = angles.turn(load(x + at), load(x + apart + at), at);
    store(y + at, v.first), store(y + apart + at, v.second);
  }
}

template <bool kInterleaved, class T>
void turn_few(const T* x, T* y, int64_t pairs, Angles angles) {
  T padded[3 * kWidth] = {};
  const int64_t second = kInterleaved ? pairs : kWidth, bytes = pairs * sizeof(T);
  std::memcpy(padded, x, bytes), std::memcpy(padded + second, x + pairs, bytes);
  turn_vector<kInterleaved>(padded, padded, kWidth, angles, 0);
  std::memcpy(y, padded, bytes), std::memcpy(y + pairs, padded + second, bytes);
}

// `spare` has as much room as `angles`.
template <bool kInterleaved, class T>
void turn_heads(Heads<T> h, Angles angles, Angles spare) {
  // bfloat16 is cheapest as even and odd elements, so the angles are put in that order too.
  constexpr bool kSorts = !kInterleaved && std::is_same_v<T, BFloat16>;
  const int64_t sorted = kSorts ? h.pairs & -(2 * kWidth) : 0;
  for (int64_t at = 0; at < sorted; at += 2 * kWidth) {
    const Pair c = load_apart(angles.cos + at), s = load_apart(angles.sin + at);
    store(spare.cos + at, c.first), store(spare.cos + at + kWidth, c.second);
    store(spare.sin + at, s.first), store(spare.sin + at + kWidth, s.second);
  }
  for (; h.count > 0; --h.count, h.x += h.x_step, h.y += h.y_step) {
    if constexpr (kSorts) {
      for (int64_t at = 0; at < sorted; at += 2 * kWidth) {
        const Pair a = load_apart(h.x + at), b = load_apart(h.x + h.pairs + at);
        const Pair even = spare.turn(a.first, b.first, at);
        const Pair odd = spare.turn(a.second, b.second, at + kWidth);
        store_together(h.y + at, {even.first, odd.first});
        store_together(h.y + h.pairs + at, {even.second, odd.second});
      }
    }
    if (h.pairs < kWidth) {
      turn_few<kInterleaved>(h.x, h.y, h.pairs, angles);
    } else {
      for (int64_t at = sorted; at < h.pairs; at += kWidth) {  // the last overlaps the one before
        turn_vector<kInterleaved>(h.x, h.y, h.pairs, angles, std::min(at, h.pairs - kWidth));
      }
    }
    const int64_t turned = 2 * h.pairs;
    if (h.width > turned) std::memcpy(h.y + turned, h.x + turned, (h.width - turned) * sizeof(T));
  }
}

class Tables {
 public:
  Tables(const View& cos, const View& sin, const View& positions, bool inverse)
      : cos_(cos), sin_(sin), positions_(positions), inverse_(inverse) {}

  int64_t pairs() const { return cos_.view().shape[1]; }

  void read(const Run& run, int64_t token, Angles to) const {
    const int64_t at = token * positions_.strides[0];
    const int64_t row = positions_.dtype == kInt64 ? run.data<int64_t>(positions_)[at]
                                                   : run.data<int32_t>(positions_)[at];
    if (pairs() < kWidth) store(to.cos, F32{}), store(to.sin, F32{});
    if (row < 0 || row >= cos_.view().shape[0]) {
      std::fill_n(to.cos, pairs(), kNaN), std::fill_n(to.sin, pairs(), kNaN);
      return;
    }
    cos_.read(run, {0, row, 0, 1, pairs()}, {to.cos, 0});
    sin_.read(run, {0, row, 0, 1, pairs()}, {to.sin, 0});
    for (int64_t i = 0; inverse_ && i < pairs(); i += kWidth) store(to.sin + i, -load(to.sin + i));
  }

 private:
  Matrices cos_, sin_;
  View positions_;
  bool inverse_;
};

void add_rope(Plan& p, const View& x, const Tables& tables, const View& y) {
  const int64_t width = x.shape[2], room = round_up(tables.pairs(), 16);
  const Pieces cut = {x.shape[0], x.shape[1], ceil_div(Pieces::kTaskSize, width), width};
  const bool interleaved = p.is("style", "interleaved");
  add_pieces(p, cut, 4 * room, [=](const Run& run, const Piece& piece) {
    const Angles angles = {piece.buffer, piece.buffer + room};
    const Angles spare = {piece.buffer + 2 * room, piece.buffer + 3 * room};
    tables.read(run, piece.line, angles);
    dispatch<kFloats>(x.dtype, [&](auto element) {
      using T = decltype(element);
      const auto start = [&](const View& view) {
        return run.data<T>(view) + piece.line * view.strides[0] + piece.col * view.strides[1];
      };
      const Heads<T> heads = {start(x),     start(y),       piece.count, x.strides[1],
                              y.strides[1], tables.pairs(), width};
      (interleaved ? turn_heads<true, T> : turn_heads<false, T>)(heads, angles, spare);
    });
  });
}

void plan_rope(Plan& p) {
  const View x = p.input(0), cos = p.input(1), sin = p.input(2), positions = p.input(3);
  require_dtype(x, kFloats);
  same_dtype({cos, sin}, x.dtype | kFloat32);
  require_dtype(positions, kInt32 | kInt64);
  const Shape table = same_shape({cos, sin});
  if (x.rank() != 3 || table.rank != 2 || 2 * table[1] > x.shape[2]) {
    refuse("x has shape %s and cos has shape %s, but they must be (T, H, D) and (P, W), 2 * W <= D",
           x.shape.text().c_str(), table.text().c_str());
  }
  require_shape(positions, {x.shape[0]});
  if (p.i64("R") != 0 && p.i64("R") != 2 * table[1]) {
    refuse("R is %lld, but must be 0 or twice the width of cos, which has shape %s",
           static_cast<long long>(p.i64("R")), table.text().c_str());
  }
  const View output = p.output(0, x.shape, x.dtype);
  if (x.count() == 0) return;
  if (table[1] == 0) return copy(p, x, output);
  const Staged y(p, output, has_dense_lines(output));
  add_rope(p, with_dense_lines(p, x), Tables(cos, sin, positions, p.flag("inverse")), y.view());
  y.finish(p);
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("rope",
          "Rotates pairs of columns in each head, by the angles of the token's position.\n\n"
          "The other columns are copied. A position outside the tables turns its pairs into NaN.")
      .input("x", "The heads of each token, of shape (T, H, D): float16, bfloat16 or float32.")
      .input("cos", "A row for each position and a column for each pair: x's dtype or float32.")
      .input("sin", "With the shape and dtype of cos.")
      .input("positions", "Each token's row in the tables: int32 or int64.")
      .output("y", "The result, with the shape and dtype of x.")
      .attr("R", 0, "How many columns are rotated: twice the tables' width. 0 stands for that.")
      .attr("style", "half", "Which columns pair up: those R / 2 apart, or neighbours.",
            "half,interleaved")
      .attr("inverse", false, "Turns the other way, which gives the gradient.")
      .plan(plan_rope);
}

}  // namespace opc::OPC_ISA
