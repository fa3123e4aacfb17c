// The loops of the norms of images, on planes of one channel and on pixels of all channels.
#pragma once

#include "isa/rows.h"

namespace opc::OPC_ISA::channel_norms {

// Of some elements: their number, their sum, and the sum of their squared deviations.
struct Moments {
  double count = 0, sum = 0, squares = 0;

  // Chan's update, which never subtracts two sums of squares.
  void add(const Moments& more) {
    const double both = count + more.count, gap = sum * more.count - more.sum * count;
    squares += more.squares + (count > 0 ? gap * gap / (count * more.count * both) : 0);
    count = both, sum += more.sum;
  }
};

// Of one channel, or with V a vector, of as many as it has lanes.
template <class V>
struct Affine {
  V mean, rstd, gamma, beta;

  OPC_INLINE F32 operator()(F32 x) const { return mul_add((x - mean) * rstd, gamma, beta); }
};

// Two vectors of bfloat16 are widened and rounded faster as their even and their odd elements.
constexpr int64_t kPair = 2 * kFloatLanes;

template <class V>
OPC_INLINE void normalise_pair(const BFloat16* x, BFloat16* y, const Affine<V>& even,
                               const Affine<V>& odd) {
  store_even_odd(y, even(load_even(x)), odd(load_odd(x)));
}

// Takes two passes, so the runs should fit the L1 cache.
template <class T>
OPC_ONE_COPY Moments measure_runs(const char* data, int64_t runs, int64_t pitch, int64_t length) {
  const T* const x = reinterpret_cast<const T*>(data);
  const float sum = sum_runs(x, runs, pitch, length);
  const float mean = sum / float(runs * length);
  const float squares = sum_runs(
      x, runs, pitch, length,
      [=](F32 before, F32 v, const T* at) {
        __builtin_prefetch(at + length);  // which is measured next
        return mul_add(v - mean, v - mean, before);
      },
      mean);
  return {double(runs * length), sum, squares};
}

template <class T>
OPC_ONE_COPY void normalise_run(const char* from, char* to, int64_t length,
                                const Affine<float>& given) {
  const T* const x = reinterpret_cast<const T*>(from);
  T* const y = reinterpret_cast<T*>(to);
  const Affine<float> f = given;
  if (length < kFloatLanes) return store_short(y, length, f(load_short(x, length)));
  if constexpr (std::is_same_v<T, BFloat16>) {
    if (length >= kPair) {
      return cover<kPair>(length, [&](int64_t at) { normalise_pair(x + at, y + at, f, f); });
    }
  }
  // All but the first store and the last are aligned.
  store(y, f(load(x)));
  const int64_t last = length - kFloatLanes;
  int64_t at = kFloatLanes - reinterpret_cast<uintptr_t>(y) / sizeof(T) % kFloatLanes;
#pragma GCC unroll 2
  for (; at < last; at += kFloatLanes) store(y + at, f(load(x + at)));
  store(y + last, f(load(x + last)));
}

// Below, a pixel has at least a vector of channels. Where their number is no multiple of the lanes,
// the last vector overlaps the one before, and has sums of its own: this is a channel's place.
constexpr int64_t place_of(int64_t channel, int64_t channels) {
  const int64_t spare = -channels & (kFloatLanes - 1);
  return channel < (channels & -kFloatLanes) ? channel : channel + spare;
}

template <int kCount>
OPC_INLINE F32 sum_pairwise(const F32* v) {
  if constexpr (kCount == 1) {
    return *v;
  } else {
    return sum_pairwise<kCount / 2>(v) + sum_pairwise<kCount / 2>(v + kCount / 2);
  }
}

// Adds kPixels pixels to the moments of `done` earlier ones. Both passes run in registers.
template <int kPixels, class T>
OPC_INLINE void add_pixels(const T* x, int64_t channels, float done, float* sums, float* squares) {
  const float share = done > 0 ? 1 / done : 0, weight = done * kPixels / (done + kPixels);
  for (int64_t at = 0; at < channels; at += kFloatLanes) {
    const T* const first = x + (at + kFloatLanes < channels ? at : channels - kFloatLanes);
    F32 v[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) {
      v[i] = load(first + i * channels);
      // Later pixels are asked for in the order of memory, once for each line.
      if (i * kFloatLanes * sizeof(T) % 64 == 0) {
        __builtin_prefetch(x + (2 * channels + at) * kPixels + i * kFloatLanes);
      }
    }
    const F32 sum = sum_pairwise<kPixels>(v), mean = sum * (1.f / kPixels);
    const F32 before = load(sums + at), gap = mean - before * share;
    F32 square = {};
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) {
      square = mul_add(v[i] - mean, v[i] - mean, square);
    }
    store(sums + at, before + sum);
    store(squares + at, load(squares + at) + mul_add(gap * weight, gap, square));
  }
}

template <class T>
void measure_pixels(const char* data, int64_t pixels, int64_t channels, float* sums,
                    float* squares) {
  const T* const x = reinterpret_cast<const T*>(data);
  for (int64_t at = 0; at < channels; at += kFloatLanes) {
    store(sums + at, F32{}), store(squares + at, F32{});
  }
  int64_t i = 0;
  for (; i + 8 <= pixels; i += 8) add_pixels<8>(x + i * channels, channels, i, sums, squares);
  for (; i < pixels; ++i) add_pixels<1>(x + i * channels, channels, i, sums, squares);
}

// Of the even or the odd channels in a pair of vectors.
template <int kFirst>
OPC_INLINE Affine<F32> of_alternate(const Affine<const float*>& all, int64_t at) {
  const auto picked = [=](const float* each) {
    const F32 pair[] = {load(each + at), load(each + at + kFloatLanes)};
    return spaced_lanes<2, kFirst>(pair);
  };
  return {picked(all.mean), picked(all.rstd), picked(all.gamma), picked(all.beta)};
}

template <class T>
OPC_ONE_COPY void normalise_pixels(const char* from, char* to, int64_t pixels, int64_t channels,
                                   const Affine<const float*>& given) {
  const T* x = reinterpret_cast<const T*>(from);
  T* y = reinterpret_cast<T*>(to);
  const Affine<const float*> all = given;
  const auto of = [&](int64_t at) {
    return Affine<F32>{load(all.mean + at), load(all.rstd + at), load(all.gamma + at),
                       load(all.beta + at)};
  };
  if constexpr (std::is_same_v<T, BFloat16>) {
    constexpr int64_t kPixels = 8;  // which share the shuffling of their channels' numbers
    for (; channels >= kPair && pixels >= kPixels; pixels -= kPixels) {
      cover<kPair>(channels, [&](int64_t at) {
        const Affine<F32> even = of_alternate<0>(all, at), odd = of_alternate<1>(all, at);
        for (int64_t i = 0; i < kPixels; ++i, at += channels) {
          normalise_pair(x + at, y + at, even, odd);
        }
      });
      x += kPixels * channels, y += kPixels * channels;
    }
  }
  for (; pixels > 0; --pixels, x += channels, y += channels) {
    cover(channels, [&](int64_t at) { store(y + at, of(at)(load(x + at))); });
  }
}

// The loops for one dtype.
struct Loops {
  explicit Loops(DType dtype) {
    dispatch<kFloats>(dtype, [this](auto element) {
      using T = decltype(element);
      measure_runs = channel_norms::measure_runs<T>;
      normalise_run = channel_norms::normalise_run<T>;
      measure_pixels = channel_norms::measure_pixels<T>;
      normalise_pixels = channel_norms::normalise_pixels<T>;
    });
  }

  decltype(&channel_norms::measure_runs<float>) measure_runs;
  decltype(&channel_norms::normalise_run<float>) normalise_run;
  decltype(&channel_norms::measure_pixels<float>) measure_pixels;
  decltype(&channel_norms::normalise_pixels<float>) normalise_pixels;
};

}  // namespace opc::OPC_ISA::channel_norms
