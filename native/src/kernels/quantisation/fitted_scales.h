// The work of dynamic_quant, which fits each scale to the largest value of its block.
#pragma once

#include <optional>

#include "kernels/quantisation/coder.h"

namespace opc::OPC_ISA::quantisation {

// The largest size among `count` values. Sizes are ordered as their bits are, with NaN on top.
template <class T>
OPC_INLINE float largest_size(const T* x, int64_t count) {
  using Word = std::conditional_t<sizeof(T) == 4, int32_t, int16_t>;
  constexpr int64_t n = kLanes<Word>;
  constexpr Word kMask = std::numeric_limits<Word>::max();
  const auto sizes = [&](int64_t at) { return load_bytes<Vec<Word>>(x + at) & kMask; };
  Vec<Word> most = {}, other = {};
  if (count < n) {
    Word word = 0;
    for (int64_t at = 0; at < count; ++at)
      word = std::max<Word>(word, load_bytes<Word>(x + at) & kMask);
    most += word;
  } else {
    int64_t at = 0;
    for (; at + 4 * n <= count; at += 4 * n) {
      most = max(most, max(sizes(at), sizes(at + n)));
      other = max(other, max(sizes(at + 2 * n), sizes(at + 3 * n)));
    }
    for (most = max(most, other); at < count; at += n)
      most = max(most, sizes(std::min(at, count - n)));
  }
  // Of two 16-bit sizes, the larger goes to the high half, which decides the order of the lanes.
  const I32 wide = (I32)(n > kWidth ? max(most, (Vec<Word>)((I32)most << 16)) : most);
  const int32_t top = fold_lanes(wide, [](auto a, auto b) { return a > b ? a : b; });
  if constexpr (std::is_same_v<T, Float16>) {
    const auto halves = splat<PackedHalves>(top >> 16);
    return load(reinterpret_cast<const T*>(&halves))[0];
  }
  return bit_cast<float>(n > kWidth ? top & ~0xffff : top);
}

// Raises the entry of each block to its largest size. `maxima` can be written to a vector's end.
template <class T>
OPC_ONE_COPY void raise_maxima(const char* values, int64_t count, int64_t block, float* maxima) {
  const T* x = reinterpret_cast<const T*>(values);
  for (int64_t at = 0; block == 1 && at < count; at += kWidth) {
    const F32 v = count - at >= kWidth ? load(x + at) : load_first(x + at, count - at);
    store(maxima + at, (F32)max(bits(abs(v)), bits(load(maxima + at))));
  }
  for (int64_t at = 0; block > 1 && at < count; at += block, ++maxima) {
    const float size = largest_size(x + at, std::min(block, count - at));
    *maxima = bit_cast<float>(std::max(bit_cast<int32_t>(size), bit_cast<int32_t>(*maxima)));
  }
}

// How the largest size of a block gives its scale.
struct Fit {
  float steps, cap, min_scale;
  // For a scale that is a power of two: what is added to the bits of largest / steps before their
  // fraction is dropped. Negative for any other scale.
  int32_t carry = -1;

  F32 scale(F32 largest) const {
    const F32 quotient = min(cap, largest) / steps;
    if (carry < 0) return max(min_scale, quotient);
    const F32 power = (F32)((bits(quotient) + carry) & 0x7f800000);
    const F32 limited = select(quotient <= min_scale, min_scale, max(min_scale, power));
    return select(largest < kInfinity, limited, kNaN);
  }

  // Writes the scales for some maxima, and leaves in their place what the values are divided by.
  void apply(float* maxima, int64_t count, float* scales) const {
    for (int64_t at = 0; at < count; at += kWidth) {
      const F32 v = scale(load(maxima + at));
      if (count - at >= kWidth) {
        store(scales + at, v);
      } else {
        for (int64_t i = at; i < count; ++i) scales[i] = v[i - at];
      }
      store(maxima + at, select(v == 0, 1, v));
    }
  }

  // For the blocks of an empty tensor.
  void add_empty(Plan& p, const View& scales) const {
    const View least = p.scratch({}, kFloat32);
    p.step([least, value = min_scale](const Run& run) { *run.data<float>(least) = value; });
    if (scales.count()) copy(p, least, scales);
  }
};

inline void clear(float* buffer, int64_t count) {
  for (int64_t at = 0; at < count; at += kWidth) store(buffer + at, F32{});
}

// The lines of x, times `smooth` if there is one, and those of their codes.
class Source {
 public:
  // `smooth` is dense float32.
  Source(const View& x, const std::optional<View>& smooth, const View& y, DType codes)
      : x_(x), y_(y), smooth_(smooth), coder_(Coder::encoding(smooth ? kFloat32 : x.dtype, codes)) {
    dispatch<kFloats>(x.dtype, [&](auto element) {
      multiply_ = multiply<decltype(element)>;
      raise_ = smooth ? raise_maxima<float> : raise_maxima<decltype(element)>;
    });
  }

  int64_t buffer_floats(int64_t count) const { return smooth_ ? round_up(count, 16) : 0; }

  // The values of a piece: where they lie, or else in its buffer.
  const char* read(const Run& run, const Piece& piece) const {
    const char* x = x_.at(run, piece.line, piece.col);
    if (!smooth_) return x;
    multiply_(x, run.data<float>(*smooth_) + piece.col, piece.count, piece.buffer);
    return reinterpret_cast<const char*>(piece.buffer);
  }

  void measure(const char* values, int64_t count, int64_t block, float* maxima) const {
    raise_(values, count, block, maxima);
  }

  // The piece that comes next lies `ahead` bytes on in x.
  void encode(const Run& run, const Piece& piece, const char* values, Scales scales,
              int64_t ahead) const {
    if (smooth_) ahead += intptr_t(x_.at(run, piece.line, piece.col)) - intptr_t(values);
    coder_.run(values, y_.at(run, piece.line, piece.col), piece.count, scales, ahead);
  }

  int64_t line_step() const { return x_.step(); }

 private:
  template <class T>
  static void multiply(const char* values, const float* smooth, int64_t count, float* to) {
    const T* x = reinterpret_cast<const T*>(values);
    int64_t at = 0;
    for (; at + kWidth <= count; at += kWidth) store(to + at, load(x + at) * load(smooth + at));
    if (at == count) return;
    store(to + at, load_first(x + at, count - at) * load_first(smooth + at, count - at));
  }

  Lines x_, y_;
  std::optional<View> smooth_;
  Coder coder_;
  void (*multiply_)(const char*, const float*, int64_t, float*) = nullptr;
  void (*raise_)(const char*, int64_t, int64_t, float*) = nullptr;
};

// A stack of matrices, and the size of the blocks that each is cut into.
struct Blocking {
  int64_t matrices, rows, cols, block_rows, block_cols;
};

// A piece holds whole blocks, which are measured and then encoded while they are in the cache.
inline void add_blocks(Plan& p, const Source& source, Blocking b, Fit fit, int64_t element_size,
                       const View& scales) {
  // In elements: a line of a piece fits the L1 cache, and all its lines should fit the L2 cache.
  const int64_t wanted = std::clamp<int64_t>((1 << 17) / b.block_rows, 256, 4096);
  const int64_t width =
      std::min(b.cols, std::max<int64_t>(wanted / b.block_cols, 1) * b.block_cols);
  const int64_t bands = ceil_div(b.rows, b.block_rows), across = ceil_div(b.cols, b.block_cols);
  const int64_t kept = source.buffer_floats(width);
  const int64_t ahead = width < b.cols ? width * element_size : source.line_step() * b.block_rows;
  const Pieces cut = {b.matrices * bands, b.cols, width, b.block_rows};
  add_pieces(p, cut, kept + ceil_div(width, b.block_cols), [=](const Run& run, Piece piece) {
    const int64_t band = piece.line, row = band % bands * b.block_rows;
    const int64_t first = band / bands * b.rows + row, rows = std::min(b.block_rows, b.rows - row);
    const int64_t blocks = ceil_div(piece.count, b.block_cols);
    float* const entries = piece.buffer + kept;
    clear(entries, blocks);
    const char* values = nullptr;
    for (piece.line = first; piece.line < first + rows; ++piece.line) {
      values = source.read(run, piece);
      source.measure(values, piece.count, b.block_cols, entries);
    }
    fit.apply(entries, blocks, run.data<float>(scales) + band * across + piece.col / b.block_cols);
    const int64_t block = blocks == 1 ? kEndless : b.block_cols;
    for (piece.line = first; piece.line < first + rows; ++piece.line) {
      if (rows > 1) values = source.read(run, piece);
      source.encode(run, piece, values, {entries, nullptr, block}, ahead);
    }
  });
}

// One scale for all: the pieces are measured in one step, and encoded in another.
inline void add_whole(Plan& p, const Source& source, int64_t lines, int64_t length, Fit fit,
                      const View& scale) {
  const Pieces cut = {lines, length, 4096};
  const int64_t count = lines * cut.across(), kept = source.buffer_floats(cut.width);
  const View maxima = p.scratch({count}, kFloat32), divisor = p.scratch({kWidth}, kFloat32);
  add_pieces(p, cut, kept, [=](const Run& run, const Piece& piece) {
    float* most = run.data<float>(maxima) + piece.line * cut.across() + piece.col / cut.width;
    *most = 0;
    source.measure(source.read(run, piece), piece.count, kEndless, most);
  });
  p.step([=](const Run& run) {
    clear(run.data<float>(divisor), 1);
    raise_maxima<float>(run.data(maxima), count, kEndless, run.data<float>(divisor));
    fit.apply(run.data<float>(divisor), 1, run.data<float>(scale));
  });
  add_pieces(p, cut, kept, [=](const Run& run, const Piece& piece) {
    const Scales scales = {run.data<float>(divisor), nullptr, kEndless};
    source.encode(run, piece, source.read(run, piece), scales, kAheadBytes);
  });
}

}  // namespace opc::OPC_ISA::quantisation
