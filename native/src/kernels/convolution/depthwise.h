// Convolutions with so few filters in a group that copying a patch would cost more than using it.
#pragma once

#include <optional>

#include "core/threads.h"
#include "isa/patches.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA::convolution {

constexpr int64_t kTaskElements = 1 << 12;

// The tensors have two spatial axes, and y is not empty.
struct Convolution {
  View x, weight, y;
  std::optional<View> bias;
  Sliding down, across;
  int64_t groups;

  int64_t filters() const { return y.shape[1] / groups; }  // in a group
  int threads(const Plan& p) const {  // below this, waking others costs more than it saves
    return double(y.count()) * double(weight.count() / y.shape[1]) < 1 << 17 ? 1 : p.threads();
  }
};

// Each filter runs along its padded planes as along one row. What it makes of
// the padding between two rows is not stored.
class AlongPixels {
 public:
  AlongPixels(Plan& p, const Convolution& c)
      : input_(p, c.x, c.down, c.across, c.groups, false),
        weight_(dense_input(p, c.weight, kFloat32)),
        y_(c.y),
        filters_(c.filters()),
        rows_(std::min(c.down.outputs, ceil_div(kTaskElements, input_.row_pitch()))),
        floats_(round_up(rows_ * input_.row_pitch(), kStep)),
        threads_(c.threads(p)) {
    if (c.bias) bias_ = dense_input(p, *c.bias, kFloat32);

    p.reserve_temporary(threads_ * floats_ * int64_t{sizeof(float)});
  }

  void operator()(const Run& run) const {
    const Shape& shape = y_.view().shape;
    const int64_t bands = ceil_div(shape[2], rows_);
    parallel_for(shape[0] * shape[1] * bands, threads_, [&](int64_t task, int worker) {
      const int64_t row = task % bands * rows_;
      run_band(run, {task / bands, row, 0, std::min(rows_, shape[2] - row), shape[3]},
               reinterpret_cast<float*>(run.temporary()) + worker * floats_);
    });
  }

 private:
  static constexpr int kVectors = PaddedInput::kSpareVectors;
  static constexpr int64_t kStep = kVectors * kLanes<float>;

  void run_band(const Run& run, const Window& band, float* results) const {
    const std::vector<int64_t>& offsets = input_.patch_offsets();
    const int64_t pitch = input_.row_pitch(), filter = band.matrix % y_.view().shape[1];
    const float* const x = input_.group(run, band.matrix / filters_) + band.row * pitch;
    const float* const weight = run.data<float>(weight_) + filter * offsets.size();
    const float bias = bias_ ? run.data<float>(*bias_)[filter] : 0;
    for (int64_t at = 0; at < (band.rows - 1) * pitch + band.cols; at += kStep) {
      F32 sums[kVectors] = {};
      for (size_t k = 0; k < offsets.size(); ++k) {
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i) {
          sums[i] = mul_add(weight[k], load(x + at + offsets[k] + i * kLanes<float>), sums[i]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) store(results + at + i * kLanes<float>, sums[i] + bias);
    }
    y_.write(run, band, {results, pitch});
  }

  PaddedInput input_;
  View weight_;
  std::optional<View> bias_;
  Matrices y_;
  int64_t filters_, rows_, floats_;
  int threads_;
};

// For one channel and one filter in each group, with channels last. Each lane takes a channel.
class AlongChannels {
 public:
  AlongChannels(Plan& p, const Convolution& c)
      : input_(p, c.x, c.down, c.across, 1, true),
        y_(c.y.permute({0, 2, 3, 1})),
        taps_(c.down.taps * c.across.taps),
        pitch_(round_up(c.groups, kLanes<float>)),
        pixels_(std::min(c.across.outputs, ceil_div(kTaskElements, pitch_))),
        weight_(p.scratch({1, c.down.taps, c.across.taps, pitch_}, kFloat32)),
        threads_(c.threads(p)) {
    copy(p, c.weight.permute({1, 2, 3, 0}), weight_.slice(3, 0, c.groups));
    if (c.bias)
      copy(p, *c.bias, bias_.emplace(p.scratch({pitch_}, kFloat32)).slice(0, 0, c.groups));
    p.reserve_temporary(threads_ * pixels_ * pitch_ * int64_t{sizeof(float)});
  }

  void operator()(const Run& run) const {
    const Shape& shape = y_.view().shape;
    const int64_t parts = ceil_div(shape[2], pixels_);
    parallel_for(shape[0] * shape[1] * parts, threads_, [&](int64_t task, int worker) {
      const int64_t first = task % parts * pixels_;
      run_pixels(run, {task / parts, first, 0, std::min(pixels_, shape[2] - first), shape[3]},
                 {reinterpret_cast<float*>(run.temporary()) + worker * pixels_ * pitch_, pitch_});
    });
  }

 private:
  static constexpr int kAtOnce = 4;

  // The window's matrix is a row of an image, and its rows are pixels.
  void run_pixels(const Run& run, const Window& w, Rows<float> results) const {
    const Shape& shape = y_.view().shape;
    const int64_t *offsets = input_.patch_offsets().data(),
                  first = w.matrix % shape[1] * shape[2] + w.row;
    const float *image = input_.group(run, w.matrix / shape[1]), *weight = run.data<float>(weight_);
    for (int64_t pixel = 0; pixel < w.rows; pixel += kAtOnce) {
      const float* x[kAtOnce];
      float* y[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t own = std::min(pixel + i, w.rows - 1);  // the last stands in for the rest
        x[i] = image + input_.pixel_offset(first + own), y[i] = results[own];
      }
      for (int64_t col = 0; col < w.cols; col += kLanes<float>) {
        F32 sums[kAtOnce] = {};
        for (int64_t tap = 0; tap < taps_; ++tap) {
          const F32 factor = load(weight + tap * pitch_ + col);
          const int64_t at = offsets[tap * w.cols] + col;
#pragma GCC unroll 4
          for (int i = 0; i < kAtOnce; ++i) sums[i] = mul_add(factor, load(x[i] + at), sums[i]);
        }
        const F32 bias = bias_ ? load(run.data<float>(*bias_) + col) : F32{};
#pragma GCC unroll 4
        for (int i = 0; i < kAtOnce; ++i) store(y[i] + col, sums[i] + bias);
      }
    }
    y_.write(run, w, results);
  }

  PaddedInput input_;
  Matrices y_;
  int64_t taps_, pitch_, pixels_;  // the pixels are a task's
  View weight_;
  std::optional<View> bias_;
  int threads_;
};

}  // namespace opc::OPC_ISA::convolution
