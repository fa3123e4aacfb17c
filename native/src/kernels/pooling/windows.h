// Where a pool's windows lie. Every pool has three axes here, and those that it lacks come first.
#pragma once

#include <algorithm>

#include "core/plan.h"
#include "isa/rows.h"

namespace opc::OPC_ISA::pooling {

// The elements of the image that a window holds along one axis.
struct Window {
  int64_t first, count;
};

struct Axis {
  int64_t length = 1, outputs = 1;
  int64_t taps = 1;  // 0 for adaptive windows of unlike lengths
  int64_t stride = 1, dilation = 1, before = 0, after = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

struct Geometry {
  Axis axes[3];
  bool counts_padding = false;
  int64_t divisor = 0;  // of every window, unless 0
};

// Each axis's windows, and their factors in the divisor. A step lists them in the workspace.
class Windows {
 public:
  Windows(Plan& p, const Geometry& g) {
    for (int i = 0; i < 3; ++i) starts_[i + 1] = starts_[i] + g.axes[i].outputs;
    windows_ = p.scratch({starts_[3], 2}, kInt64);
    divisors_ = p.scratch({starts_[3] + kFloatLanes}, kFloat32);
    p.step([g, *this](const Run& r) {
      std::fill_n(divisors(r, 3), kFloatLanes, 1.f);
      for (int i = 0; i < 3; ++i) {
        const Axis& a = g.axes[i];
        a.taps ? slide(a, g.counts_padding, of(r, i), divisors(r, i))
               : adapt(a, of(r, i), divisors(r, i));
        if (g.divisor) std::fill_n(divisors(r, i), a.outputs, i ? 1 : float(g.divisor));
      }
    });
  }

  Window* of(const Run& r, int axis) const { return r.data<Window>(windows_) + starts_[axis]; }
  float* divisors(const Run& r, int axis) const { return r.data<float>(divisors_) + starts_[axis]; }

 private:
  static void slide(const Axis& a, bool counts_padding, Window* windows, float* divisors) {
    for (int64_t i = 0, start = -a.before; i < a.outputs; ++i, start += a.stride) {
      const auto taps_below = [&](int64_t end) {
        if (end <= start) return int64_t{0};
        return end >= start + a.span() ? a.taps : ceil_div(end - start, a.dilation);
      };
      const int64_t skipped = taps_below(0), count = taps_below(a.length) - skipped;
      windows[i] = {count ? start + skipped * a.dilation : 0, count};
      divisors[i] = float(counts_padding ? taps_below(a.length + a.after) : count);
    }
  }

  // Steps by the quotient and the remainder, since i * length might overflow.
  static void adapt(const Axis& a, Window* windows, float* divisors) {
    const int64_t quotient = a.length / a.outputs, remainder = a.length % a.outputs;
    for (int64_t i = 0, at = 0, fraction = 0; i < a.outputs; ++i) {
      const int64_t first = at;
      at += quotient, fraction += remainder;
      if (fraction >= a.outputs) fraction -= a.outputs, ++at;
      windows[i] = {first, at + (fraction > 0) - first};
      divisors[i] = float(windows[i].count);
    }
  }

  int64_t starts_[4] = {};
  View windows_, divisors_;
};

}  // namespace opc::OPC_ISA::pooling
