// The work of add_rms_norm_quant. A token stays in a buffer as float32 from its sum to its codes.
#pragma once

#include "isa/matrices.h"
#include "kernels/quantisation/fitted_scales.h"

namespace opc::OPC_ISA::quantisation {

// Of the vectors `term(at)`, for whole groups. The chains restart, so that a long sum stays
// accurate.
template <class Term>
OPC_INLINE double sum_of_squares(int64_t count, Term term) {
  double total = 0;
  for (int64_t at = 0; at < count;) {
    F32 chains[4] = {};
    for (const int64_t end = std::min(count, at + 128 * kGroup); at < end; at += kGroup) {
      each_vector([&](int i) {
        const F32 v = term(at + i * kWidth);
        chains[i] = mul_add(v, v, chains[i]);
      });
    }
    total += sum_lanes((chains[0] + chains[1]) + (chains[2] + chains[3]));
  }
  return total;
}

// Stores x + residual in r and, unrounded and padded with zeros to a group, in `sums`. Returns the
// sum of their squares.
template <class T>
OPC_ONE_COPY double add_token(const char* first, const char* second, int64_t count, char* third,
                              float* sums) {
  const T *x = reinterpret_cast<const T*>(first), *residual = reinterpret_cast<const T*>(second);
  T* r = reinterpret_cast<T*>(third);
  const int64_t whole = count & -kGroup;
  double total = sum_of_squares(whole, [&](int64_t at) {
    const F32 sum = load(x + at) + load(residual + at);
    store(sums + at, sum), store(r + at, sum);
    return sum;
  });
  if (whole < count) clear(sums + whole, kGroup);
  for (int64_t at = whole; at < count; at += kWidth) {
    const int64_t left = std::min(kWidth, count - at);
    const F32 sum = load_first(x + at, left) + load_first(residual + at, left);
    store(sums + at, sum), store_first(r + at, left, sum);
    total += sum_lanes(sum * sum);
  }
  return total;
}

// What takes the values to a mean square of 1. If their squares overflowed, it shrinks them first.
inline float rms_factor(float* values, int64_t count, double squares, float epsilon) {
  if (squares > std::numeric_limits<float>::max()) {
    constexpr float kShrink = 0x1p-80f;
    epsilon = epsilon * kShrink * kShrink;
    squares = sum_of_squares(count, [&](int64_t at) {
      store(values + at, load(values + at) * kShrink);
      return load(values + at);
    });
  }
  return float(1 / std::sqrt(squares / double(count) + epsilon));
}

// The arrays are padded to a group, and `beta` may be null. It asks for as many elements of `size`
// bytes at `next`.
OPC_ONE_COPY inline void normalise(float* values, int64_t count, float factor, const float* gamma,
                                   const float* beta, const char* next, int64_t size) {
  for (int64_t at = 0; at < count; at += kGroup) {
    each_vector([&](int i) {
      const int64_t col = at + i * kWidth;
      __builtin_prefetch(next + col * size);
      const F32 v = load(values + col) * factor * load(gamma + col);
      store(values + col, beta ? v + load(beta + col) : v);
    });
  }
}

// A row plus `offset`, as float32 in the workspace, with room for a whole last group.
inline View padded_row(Plan& p, const View& row, float offset) {
  const int64_t count = row.shape[0];
  const View padded = p.scratch({round_up(count, kGroup)}, kFloat32);
  p.step([=, from = Matrices(row.insert_axis(0))](const Run& run) {
    float* to = run.data<float>(padded);
    clear(to + padded.shape[0] - kGroup, kGroup);
    from.read(run, {0, 0, 0, 1, count}, {to, 0});
    for (int64_t at = 0; offset != 0 && at < count; at += kWidth)
      store(to + at, load(to + at) + offset);
  });
  return padded;
}

// The lines of x, residual, y and r are dense, and so are the scales.
struct NormCall {
  View x, residual, gamma;
  std::optional<View> beta;
  View y, scales, r;
  DType codes;
  float epsilon;
  int64_t block;
};

inline void add_normalised(Plan& p, const NormCall& call, Fit fit) {
  const int64_t length = call.x.shape[call.x.rank() - 1], room = round_up(length, kGroup);
  const int64_t blocks = ceil_div(length, call.block);
  const Lines x(call.x), residual(call.residual), y(call.y), r(call.r);
  const Coder coder = Coder::encoding(kFloat32, call.codes);
  auto add = add_token<float>;
  dispatch<kFloats>(call.x.dtype, [&](auto element) { add = add_token<decltype(element)>; });
  const Pieces cut = {call.x.count() / length, length, length};
  add_pieces(p, cut, room + blocks, [=](const Run& run, const Piece& piece) {
    float *values = piece.buffer, *entries = values + room;
    const char* bytes = reinterpret_cast<const char*>(values);
    const char* source = x.at(run, piece.line);
    const char* added = residual.at(run, piece.line);
    const double squares = add(source, added, length, r.at(run, piece.line), values);
    normalise(values, length, rms_factor(values, length, squares, call.epsilon),
              run.data<float>(call.gamma), call.beta ? run.data<float>(*call.beta) : nullptr,
              added + residual.step(), size_of(call.x.dtype));
    clear(entries, blocks);
    raise_maxima<float>(bytes, length, call.block, entries);
    fit.apply(entries, blocks, run.data<float>(call.scales) + piece.line * blocks);
    coder.run(bytes, y.at(run, piece.line), length, {entries, nullptr, call.block},
              intptr_t(source) + x.step() - intptr_t(bytes));
  });
}

}  // namespace opc::OPC_ISA::quantisation
