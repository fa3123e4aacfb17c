#include "isa/integer_multiply.h"

#include <cstring>

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kMostWords = IntegerMultiplier::kMostWords;
// Codes that lie apart are first copied together, so many lines at a time.
constexpr int64_t kStagedLines = 32;

struct Pairs {
  using Code = int16_t;
  static constexpr int32_t kOnes = 0x00010001;

  static OPC_INLINE I32 add(I32 sums, I32 a, I32 b) {
#if OPC_VECTOR_BYTES == 64 && !defined(OPC_EMULATE_AVX512)
    return sums + (I32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif OPC_VECTOR_BYTES == 32
    return sums + (I32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif OPC_VECTOR_BYTES == 16 && defined(__SSE2__)
    return sums + (I32)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    const auto low = [](I32 v) { return (I32)((U32)v << 16) >> 16; };
    return sums + low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
  }
};

#if OPC_VECTOR_BYTES == 64 && !defined(OPC_EMULATE_AVX512)
bool has_quads() { return __builtin_cpu_supports("avx512vnni"); }

struct Quads {
  using Code = int8_t;
  static constexpr int32_t kOnes = 0x01010101;

  // The intrinsic would need a compiler flag, which would let VNNI into code for any AVX-512 CPU.
  static OPC_INLINE I32 add(I32 sums, I32 a, I32 b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(b), "v"(a));
    return sums;
  }
};
#else
bool has_quads() { return false; }
using Quads = Pairs;
#endif

template <class Step>
constexpr int64_t kCodes = 4 / sizeof(typename Step::Code);

// Flipping the top bit turns unsigned bytes into signed ones that are 128 less, and back.
template <class Code>
void pack_line(const char* __restrict from, int64_t depth, int flip, char* __restrict to) {
  for (int64_t k = 0; k < depth; ++k)
    store_bytes(to + k * sizeof(Code), Code(int8_t(from[k] ^ flip)));
}

// Packs lines that run along the depth, and fills their last vectors with zeros.
template <class Step>
void pack_lines(Strided from, int64_t lines, int64_t depth, int flip, Rows<int32_t> to) {
  alignas(64) char bytes[kStagedLines][kMostWords * 4 + 64];
  const int64_t last = (depth - 1) / (kCodes<Step> * kLanes<int32_t>)*kLanes<int32_t>;
  for (int64_t line = 0; line < lines; ++line) {
    const char* source = from.data + line * from.row_step;
    if (from.col_step == 1) {
      prefetch(source + 2 * from.row_step, depth);
    } else {
      if (line % kStagedLines == 0) {
        copy_matrix({from.data + line * from.row_step, from.row_step, from.col_step},
                    {bytes[0], sizeof bytes[0], 1}, std::min(kStagedLines, lines - line), depth, 1);
      }
      source = bytes[line % kStagedLines];
    }
    store(to[line] + last, I32{});
    pack_line<typename Step::Code>(source, depth, flip, reinterpret_cast<char*>(to[line]));
  }
}

// Makes a row of words from as many dense rows as a word has codes.
template <class Step>
void interleave(const char* __restrict from, int64_t pitch, int64_t cols, int flip,
                char* __restrict to) {
  using Code = typename Step::Code;
  for (int64_t col = 0; col < cols; ++col) {
    for (int64_t i = 0; i < kCodes<Step>; ++i) {
      store_bytes(to + 4 * col + i * sizeof(Code), Code(int8_t(from[i * pitch + col] ^ flip)));
    }
  }
}

template <class Step>
void pack_rows(Strided from, int64_t rows, int64_t depth, int flip, Rows<int32_t> to,
               int32_t* sums) {
  pack_lines<Step>(from, rows, depth, flip, to);
  for (int64_t row = 0; row < rows; ++row) {
    I32 sum = {};
    for (int64_t word = 0; word * kCodes<Step> < depth; word += kLanes<int32_t>) {
      sum = Step::add(sum, load(to[row] + word), splat<I32>(Step::kOnes));
    }
    sums[row] = sum_lanes(sum);
  }
}

template <class Step>
void pack_columns(Strided from, int64_t depth, int64_t cols, int flip, Rows<int32_t> to,
                  int32_t* sums) {
  const int64_t words = ceil_div(depth, kCodes<Step>);
  const int64_t interleaved = from.col_step == 1 ? depth / kCodes<Step> : 0;
  for (int64_t word = 0; word < interleaved; ++word, from.data += kCodes<Step> * from.row_step) {
    for (int64_t i = 0; i < kCodes<Step>; ++i) prefetch(from.data + (8 + i) * from.row_step, cols);
    interleave<Step>(from.data, from.row_step, cols, flip, reinterpret_cast<char*>(to[word]));
  }
  // The rest is packed as lines, whose words are then transposed.
  for (int64_t col = 0; col < cols && interleaved < words; col += kStagedLines) {
    alignas(64) int32_t packed[kStagedLines * pitch_of(kMostWords)];
    const Rows<int32_t> lines = {packed, pitch_of(kMostWords)};
    const int64_t count = std::min(kStagedLines, cols - col);
    pack_lines<Step>({from.data + col * from.col_step, from.col_step, from.row_step}, count,
                     depth - interleaved * kCodes<Step>, flip, lines);
    const Strided target = to.from(interleaved, col).strided();
    copy_matrix(lines.strided(), {target.data, target.col_step, target.row_step}, count,
                words - interleaved, sizeof(int32_t));
  }
  multiply_with<Step, int32_t>({&Step::kOnes, 0, 0, to, {}, {sums, 0}, 1, cols, words});
}

template <class Step>
void dot_columns(const Multiplication<int32_t>& m, Strided b, int64_t depth, int flip,
                 int32_t* sums) {
  constexpr int kAtOnce = 4;
  alignas(64) int32_t packed[kAtOnce * kMostWords] = {};
  const bool whole_vectors = kCodes<Step> == 4 && b.row_step == 1 && depth % kVectorBytes == 0;
  for (int64_t col = 0; col < m.cols; col += kAtOnce) {
    Strided lines = {b.data + col * b.col_step, b.col_step, b.row_step};
    I32 flips = splat<I32>(flip * Step::kOnes);
    if (!whole_vectors || col + kAtOnce > m.cols) {
      const Rows<int32_t> copy = {packed, kMostWords};
      pack_lines<Step>(lines, std::min<int64_t>(kAtOnce, m.cols - col), depth, flip, copy);
      lines = copy.strided(), flips = I32{};
    }
    for (int64_t row = 0; row < m.rows; ++row) {
      I32 products[kAtOnce] = {}, codes[kAtOnce] = {};
      for (int64_t word = 0; word < m.depth; word += kLanes<int32_t>) {
        const I32 a = load(m.a + row * m.a_row_step + word);
#pragma GCC unroll 4
        for (int i = 0; i < kAtOnce; ++i) {
          const char* const at = lines.data + i * lines.row_step + word * sizeof(int32_t);
          __builtin_prefetch(at + kAtOnce * lines.row_step);
          const I32 line = load_bytes<I32>(at) ^ flips;
          products[i] = Step::add(products[i], a, line);
          codes[i] = Step::add(codes[i], splat<I32>(Step::kOnes), line);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kAtOnce; ++i) {
        m.to[row][col + i] = sum_lanes(products[i]) + (m.from.data ? m.from[row][col + i] : 0);
        if (row == 0) sums[col + i] = sum_lanes(codes[i]);
      }
    }
  }
}

}  // namespace

IntegerMultiplier::IntegerMultiplier(DType a) : quads_(has_quads()), a_is_unsigned_(a == kUInt8) {}

void IntegerMultiplier::pack_a(Strided from, int64_t rows, int64_t depth, Rows<int32_t> to,
                               int32_t* sums) const {
  (quads_ ? pack_rows<Quads> : pack_rows<Pairs>)(from, rows, depth, -a_offset(), to, sums);
}

void IntegerMultiplier::pack_b(Strided from, int64_t depth, int64_t cols, Rows<int32_t> to,
                               int32_t* sums) const {
  (quads_ ? pack_columns<Quads> : pack_columns<Pairs>)(from, depth, cols, b_offset(), to, sums);
}

void IntegerMultiplier::multiply(const Multiplication<int32_t>& m) const {
  (quads_ ? multiply_with<Quads, int32_t> : multiply_with<Pairs, int32_t>)(m);
}

void IntegerMultiplier::multiply_by_columns(const Multiplication<int32_t>& m, Strided b,
                                            int64_t depth, int32_t* sums) const {
  (quads_ ? dot_columns<Quads> : dot_columns<Pairs>)(m, b, depth, b_offset(), sums);
}

}  // namespace opc::OPC_ISA
