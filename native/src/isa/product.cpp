#include "isa/product.h"

#include <optional>

#include "core/threads.h"

namespace opc::OPC_ISA {
namespace {

// The most rows of a block of B.
constexpr int64_t kDepth = 256;
// Tiles start on multiples of a cache line of floats.
constexpr int64_t kColUnit = 16;
// Tiles are halved until there are this many, unless they would get too short or too cheap.
constexpr int64_t kEnoughTiles = 8, kFewestRows = 96;
// Below this many products, waking another thread costs more than it saves.
constexpr double kTaskProducts = 1 << 18;

// Where the part-th of `parts` nearly equal parts starts, in whole units.
int64_t start_of(int64_t part, int64_t parts, int64_t length, int64_t unit) {
  const int64_t units = ceil_div(length, unit);
  return std::min(length, (units / parts * part + units % parts * part / parts) * unit);
}

class ViewFactor final : public Factor {
 public:
  explicit ViewFactor(const View& view) : matrices_(view) {}

  void read(const Run& run, const Window& window, Rows<float> to) const override {
    matrices_.read(run, window, to);
  }
  const Matrices* in_memory() const override {
    const View& view = matrices_.view();
    return view.dtype == kFloat32 && view.strides[view.rank() - 1] == 1 ? &matrices_ : nullptr;
  }

 private:
  Matrices matrices_;
};

class Product {
 public:
  Product(Plan& p, std::unique_ptr<Factor> a, std::unique_ptr<Factor> b, int64_t depth,
          const View* bias, const View& y)
      : a_(std::move(a)),
        b_(std::move(b)),
        y_(y),
        depth_(depth),
        block_(depth ? ceil_div(depth, ceil_div(depth, kDepth)) : 0),
        tiles_(y.shape, depth, !a_->in_memory()),
        threads_(tiles_.threads(p)),
        a_pitch_(pitch_of(block_ + kLanes<float>)),
        pitch_(pitch_of(tiles_.most_cols() + kLanes<float>)) {
    if (bias) bias_.emplace(*bias);
    b_offset_ = a_->in_memory() ? 0 : std::min(kCopiedRows, tiles_.most_rows()) * a_pitch_;
    sums_offset_ = b_offset_ + block_ * pitch_;
    floats_ = sums_offset_ + tiles_.most_rows() * pitch_;
    p.reserve_temporary(threads_ * floats_ * int64_t{sizeof(float)});
  }

  void operator()(const Run& run) const {
    parallel_for(tiles_.count(), threads_, [&](int64_t tile, int worker) {
      run_tile(run, tiles_[tile], reinterpret_cast<float*>(run.temporary()) + worker * floats_);
    });
  }

 private:
  static constexpr int64_t kCopiedRows = 48;  // of A at a time

  void run_tile(const Run& run, const Window& tile, float* memory) const {
    const Rows<float> b = {memory + b_offset_, pitch_}, sums = {memory + sums_offset_, pitch_};
    const Rows<float> direct = tile.cols % kLanes<float> ? Rows<float>{} : y_.in_place(run, tile);
    clear_spare_lanes(b, block_, tile.cols);
    Rows<float> from;
    if (bias_) {
      from = sums;
      clear_spare_lanes(sums, tile.rows, tile.cols);
      bias_->read(run, tile, sums);
    }
    int64_t k = 0;
    do {  // at least once, for the zeros or the bias of an empty sum
      const int64_t depth = std::min(block_, depth_ - k);
      const Rows<float> to = k + depth == depth_ && direct.data ? direct : sums;
      if (depth) b_->read(run, {tile.matrix, k, tile.col, depth, tile.cols}, b);
      for (int64_t row = 0; row < tile.rows; row += kCopiedRows) {
        const int64_t rows = std::min(kCopiedRows, tile.rows - row);
        const Rows<float> a =
            block_of_a(run, {tile.matrix, tile.row + row, k, rows, depth}, memory);
        multiply({a.data, a.pitch, 1, b, from.data ? from.from(row, 0) : from, to.from(row, 0),
                  rows, tile.cols, depth});
      }
      from = sums;
    } while ((k += block_) < depth_);
    if (!direct.data) y_.write(run, tile, sums);
  }

  Rows<float> block_of_a(const Run& run, const Window& window, float* memory) const {
    if (window.cols == 0) return {memory, 0};
    if (const Matrices* matrices = a_->in_memory()) return matrices->in_place(run, window);
    a_->read(run, window, {memory, a_pitch_});
    return {memory, a_pitch_};
  }

  std::unique_ptr<Factor> a_, b_;
  std::optional<Matrices> bias_;
  Matrices y_;
  int64_t depth_, block_;
  Tiles tiles_;
  int threads_;
  int64_t a_pitch_, pitch_;
  int64_t b_offset_, sums_offset_, floats_;  // of one thread's memory
};

}  // namespace

Tiles::Tiles(const Shape& results, int64_t depth, bool copies_a)
    : rows_(results[results.rank - 2]),
      cols_(results[results.rank - 1]),
      depth_(depth),
      down_(ceil_div(rows_, kMostRows)),
      across_(ceil_div(cols_, kMostCols)) {
  matrices_ = results.count() / (rows_ * cols_);
  const double products = double(results.count()) * double(depth + 1);
  while (count() < kEnoughTiles && products >= 2 * kTaskProducts * double(count())) {
    const int64_t rows = rows_ / down_, cols = ceil_div(cols_, across_);
    // A second tile is worth more than the copies that it repeats.
    const bool shorter = rows >= (count() > 1 ? 2 * kFewestRows : 8 * kPanelRows);
    const bool narrower = cols >= 6 * kColUnit;
    if (narrower && !(shorter && copies_a && rows > cols)) {
      across_ *= 2;
    } else if (shorter) {
      down_ *= 2;
    } else {
      break;
    }
  }
  // An odd tile would keep one thread busy while the others wait.
  if (int64_t& parts = down_ > across_ ? down_ : across_; count() % 2 && parts > 1) ++parts;
}

int Tiles::threads(const Plan& p) const {
  const double products = double(matrices_ * rows_ * cols_) * double(depth_ + 1);
  return products < kTaskProducts ? 1 : int(std::min<int64_t>(p.threads(), count()));
}

int64_t Tiles::most_rows() const { return round_up(ceil_div(rows_, down_), kPanelRows); }
int64_t Tiles::most_cols() const { return round_up(ceil_div(cols_, across_), kColUnit); }

Window Tiles::operator[](int64_t tile) const {
  const int64_t i = tile / across_ % down_, j = tile % across_;
  const int64_t row = start_of(i, down_, rows_, kPanelRows);
  const int64_t col = start_of(j, across_, cols_, kColUnit);
  return {tile / (across_ * down_), row, col, start_of(i + 1, down_, rows_, kPanelRows) - row,
          start_of(j + 1, across_, cols_, kColUnit) - col};
}

std::unique_ptr<Factor> factor_of(const View& view) { return std::make_unique<ViewFactor>(view); }

void add_product(Plan& p, std::unique_ptr<Factor> a, std::unique_ptr<Factor> b, int64_t depth,
                 const View* bias, const View& y) {
  p.step(Product(p, std::move(a), std::move(b), depth, bias, y));
}

}  // namespace opc::OPC_ISA
