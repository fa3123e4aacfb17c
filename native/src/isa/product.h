// Tiled products in float32. A task owns one tile of y. It reads blocks of A and B as dense
// float32, which takes care of strides and dtypes, and multiplies those in registers. Every sum
// runs over k in one order, whatever the tile or the thread count.
#pragma once

#include <memory>

#include "isa/multiply.h"

namespace opc::OPC_ISA {

// Cuts a stack of results into tiles of nearly equal size, by the sizes alone.
class Tiles {
 public:
  // With these, a block of B and the sums of a tile stay in the L2 cache.
  static constexpr int64_t kMostRows = 384, kMostCols = 256;

  // `depth` is in multiply-adds of a lane. If A is read where it lies, tiles are tall and narrow.
  Tiles(const Shape& results, int64_t depth, bool copies_a);

  int64_t count() const { return matrices_ * down_ * across_; }
  int threads(const Plan& p) const;
  int64_t most_rows() const;
  int64_t most_cols() const;
  Window operator[](int64_t tile) const;

 private:
  int64_t matrices_, rows_, cols_, depth_, down_, across_;
};

// A stack of matrices that need not exist in memory, such as the patches of a convolution.
class Factor {
 public:
  virtual ~Factor() = default;
  // May also write up to a vector beyond the end of each row.
  virtual void read(const Run& run, const Window& window, Rows<float> to) const = 0;
  // What to read in its place, if the factor is float32 with dense rows.
  virtual const Matrices* in_memory() const { return nullptr; }
};

std::unique_ptr<Factor> factor_of(const View& view);

// Adds a step for y = A * B + bias, where A has `depth` columns. The factors are stacked as y is.
// The bias has y's whole shape, or is null. y must not be empty.
void add_product(Plan& p, std::unique_ptr<Factor> a, std::unique_ptr<Factor> b, int64_t depth,
                 const View* bias, const View& y);

}  // namespace opc::OPC_ISA
