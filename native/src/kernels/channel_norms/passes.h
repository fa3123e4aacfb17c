// How the norms of images share out their work. A slice is a group of adjacent channels in a set of
// samples, which is either one sample or the whole batch.
#pragma once

#include <algorithm>
#include <cmath>

#include "isa/images.h"
#include "kernels/channel_norms/loops.h"

namespace opc::OPC_ISA::channel_norms {

constexpr int64_t kPatchSize = 4096;  // elements that are measured at a time

// x and y are dense and not empty. All other views are dense float32.
struct Norm {
  View x, y;
  int64_t samples, channels, pixels;
  bool channels_last;
  int64_t sets, groups;
  float epsilon;
  View gamma, beta;
  View mean, variance, rstd;  // one for each slice
  Loops loops;
  int threads;

  int64_t set_samples() const { return samples / sets; }
  int64_t group_channels() const { return channels / groups; }
  int64_t slices() const { return sets * groups; }
  char* at(char* tensor, int64_t index) const { return tensor + index * size_of(x.dtype); }

  Affine<const float*> arrays(const Run& r, const View& means, const View& rstds) const {
    return {r.data<float>(means), r.data<float>(rstds), r.data<float>(gamma), r.data<float>(beta)};
  }

  void record(const Run& r, int64_t slice, const Moments& m) const {
    const double share = 1 / m.count;
    r.data<float>(mean)[slice] = float(m.sum * share);
    r.data<float>(variance)[slice] = float(m.squares * share);
    r.data<float>(rstd)[slice] = 1 / std::sqrt(float(m.squares * share + epsilon));
  }
};

// Writes y, from statistics that have one element for each set and channel.
inline void add_normalising(Plan& p, const Norm& norm, const View& mean, const View& rstd) {
  p.step([n = norm, mean, rstd](const Run& r) {
    char *const x = r.data(n.x), *const y = r.data(n.y);
    const Affine<const float*> all = n.arrays(r, mean, rstd);
    const int64_t set_step = n.sets > 1 ? n.channels : 0;
    if (n.channels_last) {
      const int64_t set_pixels = n.set_samples() * n.pixels;
      return share_out(
          n.samples * n.pixels, n.channels, n.threads, [&](int64_t i, int64_t end, int) {
            for (int64_t count; i < end; i += count) {
              const int64_t first = i / set_pixels * set_step, at = i * n.channels;
              count = std::min(end - i, set_pixels - i % set_pixels);
              n.loops.normalise_pixels(n.at(x, at), n.at(y, at), count, n.channels,
                                       {all.mean + first, all.rstd + first, all.gamma, all.beta});
            }
          });
    }
    share_out(n.x.count(), 1, n.threads, [&](int64_t at, int64_t end, int) {
      const int64_t plane = at / n.pixels;
      int64_t c = plane % n.channels, first = plane / n.channels * set_step;
      for (int64_t stop = (plane + 1) * n.pixels; at < end; at = stop, stop += n.pixels) {
        const Affine<float> f{all.mean[first + c], all.rstd[first + c], all.gamma[c], all.beta[c]};
        n.loops.normalise_run(n.at(x, at), n.at(y, at), std::min(stop, end) - at, f);
        if (++c == n.channels) c = 0, first += set_step;
      }
    });
  });
}

// A slice of planes is a run of memory in each of its samples. It is measured in patches, which
// hold several short runs or a part of a long one.
class Patches {
 public:
  explicit Patches(const Norm& n)
      : runs_(n.set_samples()),
        length_(n.group_channels() * n.pixels),
        pitch_(n.channels * n.pixels),
        rows_(std::max<int64_t>(kPatchSize / std::max(length_, 4 * kFloatLanes), 1)),
        across_(ceil_div(length_, kPatchSize)) {}

  int64_t count() const { return ceil_div(runs_, rows_) * across_; }
  int64_t slice_size() const { return runs_ * length_; }

  Moments measure(const Norm& n, char* x, int64_t slice, int64_t first, int64_t end) const {
    Moments m;
    for (int64_t patch = first; patch < end; ++patch) {
      const int64_t run = patch / across_ * rows_, at = patch % across_ * kPatchSize;
      m.add(n.loops.measure_runs(n.at(x, slice * length_ + run * pitch_ + at),
                                 std::min(rows_, runs_ - run), pitch_,
                                 std::min(kPatchSize, length_ - at)));
    }
    return m;
  }

 private:
  int64_t runs_, length_, pitch_, rows_, across_;
};

// A thread measures a whole slice, and normalises it while it is in the cache.
inline void add_whole_slices(Plan& p, const Norm& norm) {
  p.step([n = norm, patches = Patches(norm)](const Run& r) {
    char *const x = r.data(n.x), *const y = r.data(n.y);
    const Affine<const float*> all = n.arrays(r, n.mean, n.rstd);
    const int64_t width = n.group_channels(), samples = n.set_samples(), count = patches.count();
    share_out(n.slices(), patches.slice_size(), n.threads, [&](int64_t slice, int64_t end, int) {
      for (; slice < end; ++slice) {
        n.record(r, slice, patches.measure(n, x, slice, 0, count));
        for (int64_t i = 0, c = slice % n.groups * width; i < width; ++i, ++c) {
          const Affine<float> f{all.mean[slice], all.rstd[slice], all.gamma[c], all.beta[c]};
          for (int64_t sample = 0; sample < samples; ++sample) {
            const int64_t at = (sample * n.channels + slice * width + i) * n.pixels;
            n.loops.normalise_run(n.at(x, at), n.at(y, at), n.pixels, f);
          }
        }
      }
    });
  });
}

inline void add_measuring_planes(Plan& p, const Norm& norm) {
  constexpr int64_t kPatches = kShareSize / kPatchSize;  // in a piece
  const Patches patches(norm);
  const int64_t pieces = ceil_div(patches.count(), kPatches);
  p.reserve_temporary(norm.slices() * pieces * sizeof(Moments));
  p.step([n = norm, patches, pieces](const Run& r) {
    Moments* const parts = reinterpret_cast<Moments*>(r.temporary());
    parallel_for(n.slices() * pieces, n.threads, [&](int64_t task, int) {
      const int64_t first = task % pieces * kPatches;
      const int64_t end = std::min(patches.count(), first + kPatches);
      parts[task] = patches.measure(n, r.data(n.x), task / pieces, first, end);
    });
    for (int64_t slice = 0; slice < n.slices(); ++slice) {
      Moments m;
      for (int64_t piece = 0; piece < pieces; ++piece) m.add(parts[slice * pieces + piece]);
      n.record(r, slice, m);
    }
  });
}

// Each piece of a set's pixels gives moments for every channel, which are merged by groups.
inline void add_measuring_pixels(Plan& p, const Norm& norm) {
  const int64_t pixels = norm.set_samples() * norm.pixels;
  // Long pieces leave less to merge, and short ones round less and suit more threads.
  const int64_t wanted = std::max(kShareSize / norm.channels, norm.samples * norm.pixels / 8);
  const int64_t even = ceil_div(pixels, std::clamp<int64_t>(wanted, 64, 1024));
  const int64_t length = round_up(ceil_div(pixels, even), 8), pieces = ceil_div(pixels, length);
  // An odd number of cache lines spreads the pieces' sums over all the sets of the cache.
  const int64_t width = (ceil_div(norm.channels, 16) | 1) * 16;
  p.reserve_temporary(Shape{norm.sets, pieces, 2, width}.count() * sizeof(float));
  p.step([=, n = norm](const Run& r) {
    float* const parts = reinterpret_cast<float*>(r.temporary());
    const auto size = [&](int64_t piece) { return std::min(length, pixels - piece * length); };
    share_out(n.sets * pieces, length * n.channels, n.threads, [&](int64_t i, int64_t end, int) {
      for (; i < end; ++i) {
        const int64_t first = i / pieces * pixels + i % pieces * length;
        n.loops.measure_pixels(n.at(r.data(n.x), first * n.channels), size(i % pieces), n.channels,
                               parts + 2 * i * width, parts + (2 * i + 1) * width);
      }
    });
    const int64_t members = n.group_channels();
    // Merging one channel's piece takes about as long as measuring 16 elements.
    share_out(n.slices(), 16 * members * pieces, n.threads, [&](int64_t slice, int64_t end, int) {
      for (; slice < end; ++slice) {
        const int64_t set = slice / n.groups, first = slice % n.groups * members;
        Moments m;
        for (int64_t piece = 0; piece < pieces; ++piece) {
          const float* const sums = parts + 2 * (set * pieces + piece) * width;
          for (int64_t c = first; c < first + members; ++c) {
            const int64_t at = place_of(c, n.channels);
            m.add({double(size(piece)), sums[at], sums[width + at]});
          }
        }
        n.record(r, slice, m);
      }
    });
  });
}

}  // namespace opc::OPC_ISA::channel_norms
