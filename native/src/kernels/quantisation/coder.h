// Turns a dense run of values into codes, or back, given the scales and zero points of its blocks.
#pragma once

#include <cmath>
#include <cstring>
#include <utility>

#include "core/coded.h"
#include "isa/lines.h"
#include "isa/strided.h"
#include "kernels/quantisation/blocks.h"
#include "kernels/quantisation/codes.h"

namespace opc::OPC_ISA::quantisation {

// The loops hold any other code as a float32, which another step converts.
constexpr DTypes kVectorCodes = kInt8 | kUInt8 | kFloat8E4M3;
constexpr DType held_as(DType codes) { return codes & kVectorCodes ? codes : kFloat32; }

struct Range {
  float low, high;
};

constexpr Range range_of(DType codes) {
  switch (codes) {
    case kInt4:
      return {-8, 7};
    case kUInt4:
      return {0, 15};
    case kInt8:
      return {-128, 127};
    case kUInt8:
      return {0, 255};
    case kInt16:
      return {-32768, 32767};
    case kUInt16:
      return {0, 65535};
    case kFloat4E2M1:
      return {-6, 6};
    case kFloat8E4M3Fnuz:
      return {-240, 240};
    case kFloat8E4M3:
      return {-448, 448};
    default:
      return {-57344, 57344};  // both kinds of e5m2
  }
}

// Element i of a run has the entry (first + i) / block. `zero` may be null.
struct Scales {
  const float *scale, *zero;
  int64_t block, first = 0;
};

class Coder {
 public:
  // `zero` is the dtype of the zero points, if there are any.
  static Coder encoding(DType values, DType codes, DType zero = kNoDType, bool saturate = true) {
    constexpr DTypes kWhole = kIntegers | kInt4s;
    Coder coder(true, values, held_as(codes));
    coder.rule_.integers = codes & kWhole;
    coder.rule_.rounds_first = zero & kWhole;
    if (saturate || codes & kWhole) coder.rule_.range = range_of(codes);
    return coder;
  }
  static Coder decoding(DType codes, DType values) { return {false, values, codes}; }

  // The memory that lies `ahead` bytes after the source is asked for meanwhile.
  void run(const char* from, char* to, int64_t count, Scales s, int64_t ahead) const {
    const bool in_groups = s.block == 1 || s.block % kGroup == 0;
    const bool is_short = !in_groups && s.block < kSpread;
    for (int64_t done; count > 0; count -= done, s.first += done) {
      const int64_t entry = s.first < s.block ? 0 : s.first / s.block;
      const int64_t used = s.first - entry * s.block, left = std::min(count, s.block - used);
      const bool runs_on = in_groups && used == 0;
      const Job job = {from,
                       to,
                       (runs_on ? count : left) & -kGroup,
                       s.scale + entry,
                       s.zero ? s.zero + entry : nullptr,
                       s.block,
                       ahead,
                       encodes_,
                       rule_};
      done = job.count && !is_short ? loop_(job) : 0;
      if (!done) done = spread(job, used, is_short || s.block == 1 ? count : left);
      from += done * from_size_, to += done * to_size_;
    }
  }

 private:
  static constexpr int64_t kSpread = 1024;

  struct Rule {
    Range range = {-kInfinity, kInfinity};
    bool integers = false, rounds_first = false;
  };

  // Whole groups. The block is 1, or a multiple of a group, or holds them all.
  struct Job {
    const char* from;
    char* to;
    int64_t count;
    const float *scale, *zero;
    int64_t block, ahead;
    bool divides;  // read only where the block is 1
    Rule rule;
  };

  Coder(bool encodes, DType values, DType codes)
      : encodes_(encodes),
        from_size_(size_of(encodes ? values : codes)),
        to_size_(size_of(encodes ? codes : values)) {
    dispatch<kFloats>(values, [&](auto value) {
      dispatch<kVectorCodes | kFloat32>(codes, [&](auto code) {
        using Value = decltype(value);
        using Code = decltype(code);
        loop_ = encodes ? loop<true, Value, Code> : loop<false, Code, Value>;
      });
    });
  }

  static bool has_reciprocal(float scale) {
    return std::fabs(scale) >= 0x1p-126f && std::fabs(scale) <= 0x1p126f;
  }

  template <class Value, class Code, class Scale, class Zero>
  static OPC_INLINE void encode_group(const Job& j, const Value* from, Code* to, bool divides,
                                      Scale scale, Zero zero) {
    F32 v[4];
    if (divides) {
      each_vector([&](int i) { v[i] = load(from + i * kWidth) / scale(i); });
    } else {
      each_vector([&](int i) { v[i] = load(from + i * kWidth) * scale(i); });
    }
    if (j.zero) {
      if (!std::is_class_v<Code> && j.rule.rounds_first)
        each_vector([&](int i) { v[i] = rint(v[i]); });
      each_vector([&](int i) { v[i] += zero(i); });
    }
    if constexpr (std::is_same_v<Code, float>) {
      each_vector([&](int i) {
        const F32 clipped = max(j.rule.range.low, min(j.rule.range.high, v[i]));
        store(to + i * kWidth, j.rule.integers ? rint(clipped) : clipped);
      });
    } else if constexpr (std::is_integral_v<Code>) {
      store_integers(to, v);
    } else {
      store_e4m3(to, v, j.rule.range.high);
    }
  }

  // Returns how many elements it took: it stops before a block whose scale has no reciprocal.
  template <bool kEncodes, class From, class To>
  OPC_ONE_COPY static int64_t loop(const Job& job) {
    const Job j = job;  // a copy, which the stores cannot change
    const auto group = [&](int64_t at, bool divides, auto scale, auto zero) {
      const From* from = reinterpret_cast<const From*>(j.from) + at;
      To* to = reinterpret_cast<To*>(j.to) + at;
      prefetch(reinterpret_cast<const char*>(from) + j.ahead, kGroup * sizeof(From));
      if constexpr (kEncodes) {
        encode_group(j, from, to, divides, scale, zero);
      } else {
        each_vector([&](int i) {
          const F32 code = load_codes(from + i * kWidth);
          store(to + i * kWidth, (j.zero ? code - zero(i) : code) * scale(i));
        });
      }
    };
    int64_t at = 0;
    for (; j.block == 1 && at < j.count; at += kGroup) {
      group(
          at, j.divides, [&](int i) { return load(j.scale + at + i * kWidth); },
          [&](int i) { return load(j.zero + at + i * kWidth); });
    }
    for (int64_t entry = 0; at < j.count; ++entry) {
      if (kEncodes && !has_reciprocal(j.scale[entry])) break;
      const F32 factor = splat<F32>(kEncodes ? 1 / j.scale[entry] : j.scale[entry]);
      const F32 zero = splat<F32>(j.zero ? j.zero[entry] : 0);
      for (const int64_t end = std::min(j.count, at + j.block); at < end; at += kGroup) {
        group(at, false, [&](int) { return factor; }, [&](int) { return zero; });
      }
    }
    return at;
  }

  // For short blocks, extreme scales and a last partial group: gives each element an entry of its
  // own. The job's first block has `used` elements before it. Returns how many of `count` it took.
  int64_t spread(Job job, int64_t used, int64_t count) const {
    alignas(64) float scales[kSpread + kGroup], zeros[kSpread + kGroup];
    if (count >= kGroup) count = std::min(kSpread, count & -kGroup);
    const int64_t entries = ceil_div(used + count, job.block);
    const bool inverts =
        encodes_ && job.block > 1 && std::all_of(job.scale, job.scale + entries, has_reciprocal);
    for (int64_t entry = 0, at = 0; entry < entries; ++entry) {
      const F32 scale = splat<F32>(inverts ? 1 / job.scale[entry] : job.scale[entry]);
      const int64_t end = std::min(count, (entry + 1) * job.block - used);
      for (; at < end; at += kWidth) {
        store(scales + at, scale);
        if (job.zero) store(zeros + at, splat<F32>(job.zero[entry]));
      }
      at = end;
    }
    job.scale = scales, job.zero = job.zero ? zeros : nullptr;
    job.block = 1, job.divides = encodes_ && !inverts, job.count = round_up(count, kGroup);
    if (count >= kGroup) return loop_(job);

    alignas(64) char from[4 * kGroup] = {}, to[4 * kGroup];
    for (int64_t at = count; at < kGroup; at += kWidth) {
      store(scales + at, splat<F32>(1)), store(zeros + at, F32{});
    }
    std::memcpy(from, job.from, count * from_size_);
    char* const target = std::exchange(job.to, to);
    job.from = from;
    loop_(job);
    std::memcpy(target, to, count * to_size_);
    return count;
  }

  bool encodes_;
  int64_t from_size_, to_size_;
  int64_t (*loop_)(const Job&) = nullptr;
  Rule rule_;
};

// Calls `write(view)` with a view that a Coder can fill, and converts it to `codes` if need be.
template <class F>
void write_codes(Plan& p, const View& codes, F write) {
  const bool direct = codes.dtype & kVectorCodes;
  const View held = direct ? codes : p.scratch(codes.shape, kFloat32);
  write(held);
  if (!direct) codes.dtype& kCoded ? encode(p, held, codes) : copy(p, held, codes);
}

}  // namespace opc::OPC_ISA::quantisation
