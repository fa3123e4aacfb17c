#include "isa/patches.h"

#include <numeric>

#include "core/threads.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kTaskElements = 1 << 14, kTaskPlanes = 16;

// One axis of the copy. Element j of phase f is the input's j * spacing + f * dilation - before.
// For output i, tap t reads element i * advance + t / count * shift of phase t % count.
struct Phases {
  Phases(const Sliding& s, bool channels_last) : dilation(s.dilation), before(s.before) {
    // With channels last, vectors run along the taps, which are better left side by side.
    const bool whole = channels_last && s.dilation == 1 && s.stride <= s.taps;
    spacing = whole ? 1 : s.stride;
    advance = s.stride / spacing;
    const int64_t common = std::gcd(spacing, dilation);
    shift = dilation / common;
    // Taps that share no element get a phase each, which leaves out the gaps between them.
    count = !whole && shift >= s.outputs ? s.taps : std::min(s.taps, spacing / common);
    length = (s.outputs - 1) * advance + (s.taps - 1) / count * shift + 1;
  }

  int64_t source(int64_t phase, int64_t j) const { return j * spacing + phase * dilation - before; }
  // The first element of a phase that is at or past this one of the input.
  int64_t reaching(int64_t phase, int64_t index) const {
    return std::min(length, ceil_div(std::max<int64_t>(0, index - source(phase, 0)), spacing));
  }

  int64_t dilation, before, spacing, advance, shift, count, length;
};

// The step. A task copies some rows of some channels.
class Padding {
 public:
  Padding(const Plan& p, const View& x, const View& copy, const Phases& down, const Phases& across,
          bool channels_last)
      : x_(x), copy_(copy), down_(down), across_(across) {
    channels_ = channels_last ? x.shape[1] : std::min(x.shape[1], kTaskPlanes);
    rows_ = ceil_div(kTaskElements, channels_ * down.count * across.count * across.length);
    threads_ = copy.count() >= 2 * kTaskElements ? p.threads() : 1;
  }

  void operator()(const Run& run) const {
    const int64_t bands = ceil_div(down_.length, rows_), blocks = ceil_div(x_.shape[1], channels_);
    parallel_for(x_.shape[0] * blocks * bands, threads_, [&](int64_t task, int) {
      const int64_t image = task / (blocks * bands), channel = task / bands % blocks * channels_;
      const int64_t first = task % bands * rows_, end = std::min(down_.length, first + rows_);
      for (int64_t down = 0; down < down_.count; ++down) {
        for (int64_t across = 0; across < across_.count; ++across) {
          copy_rows(run, image, channel, down, across, first, end);
        }
      }
    });
  }

 private:
  void copy_rows(const Run& run, int64_t image, int64_t channel, int64_t down, int64_t across,
                 int64_t first, int64_t end) const {
    constexpr int64_t size = sizeof(float);
    const int64_t *from = x_.strides, *to = copy_.strides;
    const int64_t channels = std::min(channels_, x_.shape[1] - channel);
    const int64_t start = image * to[0] + channel * to[1] + down * to[2] + across * to[3];
    // The rows of the source are channels, and its columns are pixels.
    const auto fill = [&](Strided source, int64_t row, int64_t col, int64_t pixels) {
      char* const target = run.data(copy_) + (start + row * to[4] + col * to[5]) * size;
      if (to[1] != 1)
        return copy_matrix(source, {target, to[1] * size, size}, channels, pixels, size);
      if (source.row_step * channels == source.col_step) {  // the pixels follow each other
        return copy_matrix({source.data, 0, source.row_step}, {target, 0, size}, 1,
                           pixels * channels, size);
      }
      copy_matrix({source.data, source.col_step, source.row_step}, {target, to[5] * size, size},
                  pixels, channels, size);
    };
    const int64_t top = std::max(first, down_.reaching(down, 0));
    const int64_t bottom = std::min(end, down_.reaching(down, x_.shape[2]));
    const int64_t left = across_.reaching(across, 0), right = across_.reaching(across, x_.shape[3]);
    if (top > first || bottom < end || right - left < across_.length) {
      float zero = 0;  // for whole rows, which is faster than for their ends alone
      fill({reinterpret_cast<char*>(&zero), 0, 0}, first, 0, (end - first) * across_.length);
    }
    for (int64_t row = top; row < bottom && left < right; ++row) {
      const int64_t at = image * from[0] + channel * from[1] + down_.source(down, row) * from[2] +
                         across_.source(across, left) * from[3];
      fill({run.data(x_) + at * size, from[1] * size, across_.spacing * from[3] * size}, row, left,
           right - left);
    }
  }

  View x_, copy_;
  Phases down_, across_;
  int64_t channels_, rows_;  // of a task
  int threads_;
};

class Patches final : public Factor {
 public:
  Patches(PaddedInput input, bool channels_last)
      : input_(std::move(input)), channels_last_(channels_last) {}

  void read(const Run& run, const Window& window, Rows<float> to) const override {
    const auto of_pixel = [this](int64_t pixel) { return input_.pixel_offset(pixel); };
    const auto in_patch = [offsets = input_.patch_offsets().data()](int64_t k) {
      return offsets[k];
    };
    const float* const group = input_.group(run, window.matrix);
    if (channels_last_) return gather(group, of_pixel, in_patch, window, to);
    gather(group, in_patch, of_pixel, window, to);
  }

 private:
  // All rows are made by the same moves of whole vectors. Where fewer elements than that lie
  // together, the next move overwrites the excess.
  template <class OfRow, class OfCol>
  static void gather(const float* data, OfRow of_row, OfCol of_col, const Window& w,
                     Rows<float> to) {
    constexpr int kMoves = 64;
    struct {
      int64_t from, to;
    } moves[kMoves];
    for (int64_t col = 0; col < w.cols;) {
      int count = 0;
      for (; count < kMoves && col < w.cols; ++count) {
        const int64_t first = col, from = of_col(w.col + col);
        const int64_t end = std::min(w.cols, first + kLanes<float>);
        do ++col;
        while (col < end && of_col(w.col + col) == from + col - first);
        moves[count] = {from, first};
      }
      for (int64_t row = 0; row < w.rows; ++row) {
        const float* const source = data + of_row(w.row + row);
        float* const target = to[row];
        for (int i = 0; i < count; ++i) store(target + moves[i].to, load(source + moves[i].from));
      }
    }
  }

  PaddedInput input_;
  bool channels_last_;
};

}  // namespace

PaddedInput::PaddedInput(Plan& p, const View& x, const Sliding& down, const Sliding& across,
                         int64_t groups, bool channels_last)
    : groups_(groups), width_(across.outputs) {
  const Phases rows(down, channels_last), cols(across, channels_last);
  const int64_t n = x.shape[0], c = x.shape[1];
  if (channels_last) {
    view_ = p.scratch({n, rows.count, cols.count, rows.length, cols.length, c}, kFloat32);
    view_ = view_.permute({0, 5, 1, 2, 3, 4});
  } else {
    view_ = p.scratch({n, c, rows.count, cols.count, rows.length, cols.length}, kFloat32);
  }
  p.scratch({kSpareVectors * kLanes<float>}, kFloat32);  // which follows the copy
  View floats = x;
  if (x.dtype != kFloat32) {
    floats = channels_last ? dense_input(p, x.permute({0, 2, 3, 1}), kFloat32).permute({0, 3, 1, 2})
                           : dense_input(p, x, kFloat32);
  }
  p.step(Padding(p, floats, view_, rows, cols, channels_last));

  const int64_t *strides = view_.strides, channels = c / groups, taps = down.taps * across.taps;
  row_step_ = rows.advance * strides[4], col_step_ = cols.advance * strides[5];
  patch_offsets_.resize(channels * taps);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t i = tap / across.taps, j = tap % across.taps;
    const int64_t offset = i % rows.count * strides[2] + i / rows.count * rows.shift * strides[4] +
                           j % cols.count * strides[3] + j / cols.count * cols.shift * strides[5];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t k = channels_last ? tap * channels + channel : channel * taps + tap;
      patch_offsets_[k] = offset + channel * strides[1];
    }
  }
}

const float* PaddedInput::group(const Run& run, int64_t index) const {
  const int64_t channel = index % groups_ * (view_.shape[1] / groups_);
  return run.data<float>(view_) + index / groups_ * view_.strides[0] + channel * view_.strides[1];
}

View PaddedInput::single_tap() const {
  View result = view_.permute({0, 1, 4, 5, 2, 3});
  result.shape.rank = 4;
  return result;
}

std::unique_ptr<Factor> patches_of(PaddedInput input, bool channels_last) {
  return std::make_unique<Patches>(std::move(input), channels_last);
}

}  // namespace opc::OPC_ISA
