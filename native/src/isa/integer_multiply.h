// Exact products of 8-bit integers. A lane holds neighbouring codes along the depth, as a word:
// four bytes on a CPU with VNNI, and else two 16-bit integers. No step saturates.
#pragma once

#include "isa/multiply.h"

namespace opc::OPC_ISA {

class IntegerMultiplier {
 public:
  // The most words that one call may pack along the depth, and the most lines of A.
  static constexpr int64_t kMostWords = 256, kMostRows = 48;

  // A is int8 or uint8, and B is int8.
  explicit IntegerMultiplier(DType a);

  int64_t codes_per_word() const { return quads_ ? 4 : 2; }
  // What packing adds to each code, for the instruction wants a signed A and an unsigned B.
  int32_t a_offset() const { return a_is_unsigned_ ? -128 : 0; }
  int32_t b_offset() const { return quads_ ? 128 : 0; }

  // Both also give the sum of the packed codes in each row of A or column of B. The rows of `to`,
  // and B's sums, are written in whole vectors.
  void pack_a(Strided from, int64_t rows, int64_t depth, Rows<int32_t> to, int32_t* sums) const;
  void pack_b(Strided from, int64_t depth, int64_t cols, Rows<int32_t> to, int32_t* sums) const;
  // Its depth is in words, and its sums wrap.
  void multiply(const Multiplication<int32_t>& m) const;
  // pack_b and multiply in one, for a few rows of A. The lanes run along the depth, which spares a
  // B that is dense along it the transposition. `m.b` is not used.
  void multiply_by_columns(const Multiplication<int32_t>& m, Strided b, int64_t depth,
                           int32_t* sums) const;

 private:
  bool quads_, a_is_unsigned_;
};

}  // namespace opc::OPC_ISA
