// The loops of the pools. Both layouts fold whole rows of memory into one: the pixels of a window
// if the channels are last, and else its rows, whose columns are folded afterwards.
#pragma once

#include "isa/images.h"
#include "isa/slices.h"
#include "kernels/pooling/windows.h"

namespace opc::OPC_ISA::pooling {

template <class Op>
constexpr bool kAverages = std::is_same_v<Op, Sum>;

// The rows of one window: how many there are along each axis, and how many elements apart.
struct Taps {
  int64_t counts[3], steps[3];

  template <class T, class F>
  OPC_INLINE void each(const T* x, F f) const {
    for (int64_t i = 0; i < counts[0]; ++i) {
      for (int64_t j = 0; j < counts[1]; ++j) {
        const T* row = x + i * steps[0] + j * steps[1];
        for (int64_t k = 0; k < counts[2]; ++k, row += steps[2]) f(row);
      }
    }
  }
};

// Folds kVectors vectors from `at` on. Those that would pass the row's end overlap earlier ones.
template <int kVectors, class Op, class T, class Result>
OPC_INLINE void fold_vectors(const T* x, const Taps& taps, int64_t at, int64_t length, Result* y,
                             float scale) {
  F32 folded[kVectors];
  int64_t places[kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) {
    folded[i] = splat<F32>(Op::template kSeed<float>);
    places[i] = std::min(at + i * kFloatLanes, length - kFloatLanes);
  }
  taps.each(x, [&](const T* row) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) folded[i] = Op()(load(row + places[i]), folded[i]);
  });
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) {
    store(y + places[i], kAverages<Op> ? folded[i] * scale : folded[i]);
  }
}

// For rows of at least a vector, from `at` on.
template <class Op, class T, class Result>
OPC_INLINE void fold_rows(const T* x, const Taps& taps, int64_t length, Result* y, float scale,
                          int64_t at = 0) {
  for (; at + kFloatLanes < length; at += 4 * kFloatLanes) {
    fold_vectors<4, Op>(x, taps, at, length, y, scale);
  }
  if (at < length) fold_vectors<1, Op>(x, taps, at, length, y, scale);
}

// For shorter ones. The spare lanes read on into x, up to its `end`, and are stored as the seed.
template <class Op, class T>
OPC_INLINE void fold_short_rows(const T* x, const T* end, const Taps& taps, int64_t length,
                                float* y) {
  const F32 seed = splat<F32>(Op::template kSeed<float>);
  F32 folded = seed;
  taps.each(x, [&](const T* row) __attribute__((always_inline)) {
    folded = Op()(end - row >= kFloatLanes ? load(row) : load_short(row, length), folded);
  });
  store(y, select(lanes_below(length), folded, seed));
}

// x and y are dense and not empty.
struct Pool {
  View x, y;
  Geometry geometry;
  Windows windows;
  int threads;
};

// Counts through the first kAxes axes of y's images, and the images.
template <int kAxes>
struct Position {
  OPC_INLINE Position(const Axis* axes, int64_t index) {
#pragma GCC unroll 3
    for (int i = kAxes - 1; i >= 0; --i) at[i] = index % axes[i].outputs, index /= axes[i].outputs;
    image = index;
  }

  OPC_INLINE void advance(const Axis* axes) {
#pragma GCC unroll 3
    for (int i = kAxes - 1; i >= 0; --i) {
      if (++at[i] < axes[i].outputs) return;
      at[i] = 0;
    }
    ++image;
  }

  int64_t image, at[kAxes];
};

// Calls `f(first row, taps, divisor)` for a range of windows on the first kAxes axes, below which x
// has rows of `length` elements.
template <int kAxes, class T, class F>
OPC_INLINE void each_window(const Run& r, const Pool& pool, int64_t length, int64_t first,
                            int64_t end, F f) {
  const Axis* const axes = pool.geometry.axes;
  const T* const x = r.data<T>(pool.x);
  const Window* windows[kAxes];
  const float* divisors[kAxes];
  int64_t pitches[kAxes], image_size = length;
  Taps taps = {{1, 1, 1}, {}};
#pragma GCC unroll 3
  for (int i = kAxes - 1; i >= 0; --i) {
    windows[i] = pool.windows.of(r, i), divisors[i] = pool.windows.divisors(r, i);
    pitches[i] = image_size, image_size *= axes[i].length;
    taps.steps[3 - kAxes + i] = pitches[i] * std::min(axes[i].dilation, axes[i].length);
  }
  for (Position<kAxes> position(axes, first); first < end; ++first, position.advance(axes)) {
    const T* corner = x + position.image * image_size;
    float divisor = 1;
#pragma GCC unroll 3
    for (int i = 0; i < kAxes; ++i) {
      const Window window = windows[i][position.at[i]];
      corner += window.first * pitches[i], divisor *= divisors[i][position.at[i]];
      taps.counts[3 - kAxes + i] = window.count;
    }
    f(corner, taps, divisor);
  }
}

template <class Op, class T>
OPC_ONE_COPY void pool_pixels(const Run& r, const Pool& pool, int64_t first, int64_t end) {
  const int64_t channels = pool.y.shape[pool.y.rank() - 1];
  T* y = r.data<T>(pool.y) + first * channels;
  each_window<3, T>(r, pool, channels, first, end, [&](const T* x, const Taps& taps, float count) {
    // Pixels may lie too far apart for the hardware to prefetch many, so each gives a longer run.
    int64_t at = 0;
    for (; kAverages<Op> && at + 8 * kFloatLanes <= channels; at += 8 * kFloatLanes) {
      fold_vectors<8, Op>(x, taps, at, channels, y, 1 / count);
    }
    fold_rows<Op>(x, taps, channels, y, 1 / count, at);
    y += channels;
  });
}

template <class T>
OPC_ONE_COPY void average_planes(const char* from, int64_t planes, int64_t size, float* means) {
  const T* x = reinterpret_cast<const T*>(from);
  const float scale = 1 / float(size);
  for (int64_t i = 0; i < planes; ++i, x += size) means[i] = sum_runs(x, 1, 0, size) * scale;
}

// A few rows of y in the making. Each has a line: the window's rows of x, folded, amid seeds.
struct Band {
  static constexpr int64_t kFloats = 2048, kMostRows = 64, kWidestSpan = 1024, kLongestStride = 4;

  explicit Band(const Axis& a)
      : in_vectors(a.taps && a.stride <= kLongestStride && a.span() <= kWidestSpan),
        margin(in_vectors ? round_up(a.before, kFloatLanes) : 0),
        pitch(margin + round_up(a.length + (in_vectors ? a.span() + a.stride * kFloatLanes : 0),
                                kFloatLanes)),
        rows(std::clamp<int64_t>(kFloats / pitch, 1, kMostRows)),
        bytes(round_up((rows * (pitch + a.outputs) + kFloatLanes) * sizeof(float), 64)) {}

  bool in_vectors;  // the columns are folded so
  int64_t margin, pitch, rows;
  int64_t bytes;  // of the lines, and then the results
};

template <class Op, class T>
OPC_ONE_COPY void fill_lines(const Run& r, const Pool& pool, int64_t first, int64_t end,
                             float* line, int64_t pitch, float* divisors) {
  const int64_t length = pool.geometry.axes[2].length;
  const T* const last = r.data<T>(pool.x) + pool.x.shape[0] * pool.x.strides[0];
  each_window<2, T>(r, pool, length, first, end, [&](const T* x, const Taps& taps, float count) {
    length < kFloatLanes ? fold_short_rows<Op>(x, last, taps, length, line)
                         : fold_rows<Op>(x, taps, length, line, 1);
    line += pitch, *divisors++ = count;
  });
}

// Folds a window at every column, and keeps those that the stride picks. It stores whole vectors,
// whose spare lanes the next row overwrites.
template <class Op, int kStride>
OPC_INLINE void fold_columns(const float* line, const Axis& a, const float* divisors, float count,
                             float* y) {
  for (int64_t at = 0; at < a.outputs; at += kFloatLanes) {
    const float* tap = line - a.before + at * kStride;
    F32 folded[kStride];
#pragma GCC unroll 4
    for (int i = 0; i < kStride; ++i) folded[i] = load(tap + i * kFloatLanes);
    for (int64_t k = 1; k < a.taps; ++k) {
      tap += a.dilation;
#pragma GCC unroll 4
      for (int i = 0; i < kStride; ++i) folded[i] = Op()(load(tap + i * kFloatLanes), folded[i]);
    }
    const F32 v = spaced_lanes<kStride>(folded);
    store(y + at, kAverages<Op> ? v / (load(divisors + at) * count) : v);
  }
}

template <class Op>
OPC_ONE_COPY void fold_lines(const Run& r, const Pool& pool, const Band& band, int64_t rows,
                             const float* line, const float* counts, float* y) {
  const Axis a = pool.geometry.axes[2];
  const Window* const windows = pool.windows.of(r, 2);
  const float* const divisors = pool.windows.divisors(r, 2);
  for (int64_t row = 0; row < rows; ++row, line += band.pitch, y += a.outputs) {
    if (band.in_vectors) {
      if (a.stride == 1) fold_columns<Op, 1>(line, a, divisors, counts[row], y);
      if (a.stride == 2) fold_columns<Op, 2>(line, a, divisors, counts[row], y);
      if (a.stride == 3) fold_columns<Op, 3>(line, a, divisors, counts[row], y);
      if (a.stride == 4) fold_columns<Op, 4>(line, a, divisors, counts[row], y);
      continue;
    }
    for (int64_t at = 0; at < a.outputs; ++at) {
      float folded = Op::template kSeed<float>;
      for (int64_t k = 0; k < windows[at].count; ++k) {
        folded = Op()(line[windows[at].first + k * a.dilation], folded);
      }
      y[at] = kAverages<Op> ? folded / (divisors[at] * counts[row]) : folded;
    }
  }
}

}  // namespace opc::OPC_ISA::pooling
