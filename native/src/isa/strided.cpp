#include "isa/strided.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "isa/memory.h"

namespace opc::OPC_ISA {
namespace {

Strided transposed(Strided m) { return {m.data, m.col_step, m.row_step}; }

Strided shifted(Strided m, int64_t row, int64_t col) {
  return {m.data + row * m.row_step + col * m.col_step, m.row_step, m.col_step};
}

// A step known at compile time lets the compiler vectorise the loop.
template <class T, int kStep>
void gather(const char* from, char* to, int64_t count) {
  const auto* __restrict source = reinterpret_cast<const T*>(from);
  auto* __restrict target = reinterpret_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i) target[i] = source[i * kStep];
}

template <class T>
void copy_elements(Strided from, Strided to, int64_t rows, int64_t cols) {
  constexpr int64_t size = sizeof(T);
  if (cols < 8 && rows > cols) {
    return copy_elements<T>(transposed(from), transposed(to), cols, rows);
  }
  const bool dense = to.col_step == size;
  for (int64_t row = 0; row < rows; ++row) {
    const char* source = shifted(from, row, 0).data;
    char* target = shifted(to, row, 0).data;
    if (dense && from.col_step == size) {
      std::memcpy(target, source, cols * size);
    } else if (dense && from.col_step == 0) {
      gather<T, 0>(source, target, cols);
    } else if (dense && from.col_step == -size) {
      gather<T, -1>(source, target, cols);
    } else {
#pragma GCC unroll 4
      for (int64_t col = 0; col < cols; ++col) {
        std::memcpy(target + col * to.col_step, source + col * from.col_step, size);
      }
    }
  }
}

// Shuffles are cheap only within 16 bytes, so a wider vector transposes two squares at once.
constexpr int kSquares = kVectorBytes > 16 ? 2 : 1;

template <class V>
OPC_INLINE V load_lines(const char* first, [[maybe_unused]] const char* second) {
#if OPC_VECTOR_BYTES > 16
  return (V)_mm256_inserti128_si256(_mm256_castsi128_si256(load_bytes<__m128i>(first)),
                                    load_bytes<__m128i>(second), 1);
#else
  return load_bytes<V>(first);
#endif
}

// Interleaves the low (kHalf = 0) or high halves of each 16 bytes of two vectors.
template <int kHalf, class V, size_t... I>
OPC_INLINE V zip(V a, V b, std::index_sequence<I...>) {
  constexpr size_t n = sizeof...(I) / kSquares;
#define OPC_SOURCES (I / n * n + kHalf * n / 2 + I % n / 2 + I % 2 * n * kSquares)...
#if defined(__clang__)
  return __builtin_shufflevector(a, b, OPC_SOURCES);
#else
  return __builtin_shuffle(a, b, V{OPC_SOURCES});
#endif
#undef OPC_SOURCES
}

// Transposes a square whose rows are kSquares * 16 bytes long.
template <class T>
OPC_INLINE void transpose_square(const char* from, int64_t from_pitch, char* to, int64_t to_pitch) {
  constexpr int n = 16 / sizeof(T);
  constexpr auto lanes = std::make_index_sequence<n * kSquares>();
  using V = Vec<T, n * kSquares>;
  for (int part = 0; part < kSquares; ++part, from += 16, to += n * to_pitch) {
    V lines[n], next[n];
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) {
      lines[i] = load_lines<V>(from + i * from_pitch, from + (i + n) * from_pitch);
    }
#pragma GCC unroll 4
    for (int stage = 0; stage < __builtin_ctz(n); ++stage) {
#pragma GCC unroll 8
      for (int i = 0; i < n / 2; ++i) {
        next[2 * i] = zip<0>(lines[i], lines[i + n / 2], lanes);
        next[2 * i + 1] = zip<1>(lines[i], lines[i + n / 2], lanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < n; ++i) lines[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; ++i) store_bytes(to + i * to_pitch, lines[i]);
  }
}

// `from` is dense along its rows and `to` along its columns. The side with the longer pitch is the
// one in main memory: it is walked in long runs, and the runs that come next are prefetched.
template <class T>
void transpose(Strided from, Strided to, int64_t rows, int64_t cols) {
  constexpr int64_t n = kSquares * 16 / sizeof(T), kAhead = n < 8 ? 8 : n, kLine = 64 / sizeof(T);
  const int64_t from_pitch = from.row_step, to_pitch = to.col_step;
  const bool reading = std::abs(from_pitch) >= std::abs(to_pitch);
  if (!reading) {
    from = transposed(from), to = transposed(to);
    std::swap(rows, cols);
  }
  const Strided far = reading ? from : to;
  const int64_t whole_rows = rows / n * n, whole_cols = cols / n * n;
  for (int64_t row = 0; row < whole_rows; row += n) {
    const bool prefetch = row + kAhead + n <= rows;
    for (int64_t col = 0; col < whole_cols; col += n) {
      if (prefetch && col % kLine == 0) {
        for (int i = 0; i < n; ++i) __builtin_prefetch(shifted(far, row + kAhead + i, col).data);
      }
      transpose_square<T>(shifted(from, row, col).data, from_pitch, shifted(to, row, col).data,
                          to_pitch);
    }
  }
  if (whole_cols < cols) {
    copy_elements<T>(shifted(from, 0, whole_cols), shifted(to, 0, whole_cols), whole_rows,
                     cols - whole_cols);
  }
  if (whole_rows < rows) {
    copy_elements<T>(shifted(from, whole_rows, 0), shifted(to, whole_rows, 0), rows - whole_rows,
                     cols);
  }
}

template <int kStep>
void stream_in(char* to, const char* from, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t at = 0; at < bytes; at += kStep) stream_bytes<kStep>(to + at, from + at);
}

}  // namespace

void stream(char* to, const char* from, int64_t bytes) {
  const uintptr_t misaligned = reinterpret_cast<uintptr_t>(to) | bytes;
  if (misaligned % kVectorBytes == 0) return stream_in<kVectorBytes>(to, from, bytes);
  if (misaligned % 16 == 0) return stream_in<16>(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void finish_streaming() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

void copy_matrix(Strided from, Strided to, int64_t rows, int64_t cols, int64_t size) {
  if (rows > 1 && from.row_step == size && from.col_step != size) {
    from = transposed(from), to = transposed(to);
    std::swap(rows, cols);
  }
  const auto word = size == 1 ? kUInt8 : size == 2 ? kUInt16 : size == 4 ? kUInt32 : kUInt64;
  dispatch<kUnsigned>(word, [&](auto element) {
    using T = decltype(element);
    if (from.col_step == size && to.row_step == size && to.col_step != size) {
      transpose<T>(from, to, rows, cols);
    } else {
      copy_elements<T>(from, to, rows, cols);
    }
  });
}

}  // namespace opc::OPC_ISA
