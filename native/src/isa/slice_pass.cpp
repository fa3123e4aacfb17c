#include "isa/slice_pass.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/threads.h"
#include "isa/convert.h"
#include "isa/simd.h"
#include "isa/strided.h"

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kRowTile = 4096;     // elements: a few operands' worth stays in the L1 cache
constexpr int64_t kColumnTile = 8192;  // elements, when slices lie abreast
constexpr int64_t kTaskSize = 16384;   // elements: enough to pay for waking a thread
constexpr int64_t kShortRun = 16;      // elements: below it, a call for each run costs too much
// A wider tile is faster copied than read in place, the sooner if vectors use part of a cache line.
constexpr int64_t kNearBytes = kVectorBytes == 64 ? 262144 : 131072;
// Elements in a piece of narrow slices abreast. A line that serves several vectors must stay in L1.
constexpr int64_t kColumnPiece = kVectorBytes == 64 ? kTaskSize : kColumnTile;
// Positions in a piece of wide slices: the most lines that the hardware prefetches side by side.
constexpr int64_t kShortestPiece = 16;

// Lines that lie far apart are beyond the hardware's own prefetching.
constexpr int64_t kAhead = 8;
// An input of this size comes from main memory, so a fold asks for it this far ahead.
constexpr int64_t kUncachedBytes = 16 << 20, kRowAheadBytes = 3072, kColumnAheadBytes = 128;

// Whole slices keep a few threads busy and stay in the L2 cache, up to these numbers.
constexpr int64_t kFewSlices = 4, kShortestCut = 32768, kLongestWhole = 1 << 20;

// Whether slices are worked on in pieces. If so, the totals must have room for each piece.
enum class Cut {
  kNever,
  kToSuitLayout,
  kAsPieces,  // with outputs, the totals are then read rather than written
};

struct Range {
  const Nest& nest;
  int64_t first, count;
};

// A tile is a range of slices by a range of positions. In its buffers, each line holds one slice,
// or one position of every slice if they lie abreast.
class SlicePass {
 public:
  SlicePass(const SliceOperands& operands, const SliceLoop& loop, Cut cut);

  int64_t pieces() const { return pieces_; }
  // Hands the pass over to the plan. The totals of successive pieces lie `piece_step` bytes apart.
  void schedule(Plan& plan, int64_t piece_step = 0);

 private:
  struct Operand {
    Place place;
    int64_t size, loop_size;  // of an element, in the tensor and in the loop
    Converter convert;        // toward the loop for an input, and away from it for the others
    bool converted;
    bool in_place;  // the loop works on the tensor's own memory
    int64_t buffer;
  };

  void choose_tiles(Cut cut);
  bool seamless() const;
  bool columns_usable() const;
  int64_t prefetch_distance() const;
  void place_buffers();
  void run(const Run& run) const;
  void run_tile(char* const* tensors, int64_t tile, char* stage) const;
  void move(int operand, char* tensor, Range lines, Range run, char* stage) const;

  SliceLoop loop_;
  std::vector<std::max_align_t> functor_;
  int first_output_, first_total_, count_;
  Operand operands_[kMaxSliceOperands];
  Nest across_, along_;  // the slices, and the positions in one
  int64_t lanes_;
  bool reads_totals_;
  bool abreast_ = false, any_in_place_ = false;
  // A row that ends within a vector is used in place but for its last piece. From this block on,
  // that piece is staged; before it, the vector's spare lanes read the next row.
  int64_t first_ragged_block_ = INT64_MAX;
  int64_t tile_slices_ = 1, tile_length_ = 0, pitch_ = 0, ahead_ = 0;
  int64_t blocks_ = 0, pieces_ = 1, piece_step_ = 0, tiles_per_task_ = 1;
  int64_t spare_buffer_ = 0, stage_bytes_ = 0;
  int threads_ = 1;
};

SlicePass::SlicePass(const SliceOperands& given, const SliceLoop& loop, Cut cut)
    : loop_(loop),
      functor_(loop.functor_size / sizeof(std::max_align_t) + 1),
      first_output_(given.inputs.size),
      first_total_(first_output_ + given.outputs.size),
      count_(first_total_ + given.totals.size),
      lanes_(kVectorBytes / size_of(compute_type(loop.dtype))),
      reads_totals_(cut == Cut::kAsPieces && given.outputs.size > 0) {
  if (count_ > kMaxSliceOperands) fail(OPC_ERR_INTERNAL, "a slice pass has too many operands");
  std::memcpy(functor_.data(), loop.functor, loop.functor_size);
  View views[kMaxSliceOperands];
  for (int i = 0; i < count_; ++i) {
    const bool input = i < first_output_, total = i >= first_total_;
    views[i] = input   ? given.inputs[i].broadcast_to(given.inputs[0].shape)
               : total ? given.totals[i - first_total_]
                       : given.outputs[i - first_output_];
    const DType own = views[i].dtype, seen = total ? loop.total_dtype : loop.dtype;
    const Converter convert = input ? converter(own, seen) : converter(seen, own);
    operands_[i] = {views[i].place, size_of(own), size_of(seen), convert, own != seen, false, 0};
  }
  across_ = Nest({views, count_}, ~given.axes);
  along_ = Nest({views, count_}, given.axes);
  choose_tiles(cut);
  ahead_ = prefetch_distance();
  place_buffers();
}

int64_t SlicePass::prefetch_distance() const {
  const int64_t size = operands_[0].size;
  if (!operands_[0].in_place || across_.count * along_.count < kUncachedBytes / size) return 0;
  if (!abreast_) return kRowAheadBytes / size;
  return blocks_ == 1 ? tile_length_ * pitch_ : kColumnAheadBytes / size;  // the next tile, or line
}

// Whether there are only inputs, in each of which a row directly follows the one before.
bool SlicePass::seamless() const {
  bool found = first_output_ == first_total_ && across_.rank == 1 && across_.count > 1;
  for (int i = 0; i < first_total_; ++i) {
    found = found && across_.steps[i][0] == along_.count * operands_[i].size;
  }
  return found && along_.count >= lanes_;
}

void SlicePass::choose_tiles(Cut cut) {
  const int64_t length = along_.count,
                width = round_up(std::max<int64_t>(across_.count, 1), lanes_);
  const bool outer = distance(across_.steps[0][0]) < distance(along_.steps[0][0]);
  abreast_ = 2 * across_.count >= lanes_ && (outer || length < 4 * lanes_);
  const bool ragged = length % lanes_ != 0, reads_on = seamless();
  const bool several_pieces = cut != Cut::kNever && length > kTaskSize;
  const bool rows_usable = !abreast_ && along_.rank == 1 && (!ragged || reads_on || several_pieces);
  int64_t row_tile = kTaskSize;  // the cache sets no limit unless something is staged
  for (int i = 0; i < first_total_; ++i) {
    Operand& operand = operands_[i];
    operand.in_place = rows_usable && !operand.converted && along_.steps[i][0] == operand.size;
    if (!operand.in_place) row_tile = kRowTile;
  }
  const bool suited = cut == Cut::kToSuitLayout;
  const int64_t longest = !suited    ? Pieces::kLength
                          : abreast_ ? std::max(kShortestPiece, kColumnPiece / width)
                                     : row_tile;
  tile_length_ = cut == Cut::kNever ? length : std::min(length, longest);
  const int64_t some = std::max<int64_t>(tile_length_, 1);
  if (abreast_) {
    tile_slices_ = std::min(width, round_up(ceil_div(suited ? kTaskSize : kColumnTile, some), 32));
    // Lines a multiple of 256 bytes apart would compete for few sets of the cache.
    pitch_ = tile_slices_ + (tile_slices_ % 64 == 0 ? 16 : 0);
    if (columns_usable()) {
      pitch_ = along_.steps[0][0] / operands_[0].size;
      for (int i = 0; i < first_total_; ++i) operands_[i].in_place = true;
    }
  } else {
    pitch_ = round_up(some, lanes_);
    tile_slices_ = std::min(width, ceil_div(row_tile, pitch_));
  }
  pieces_ = std::max<int64_t>(ceil_div(length, some), 1);
  blocks_ = ceil_div(across_.count, tile_slices_);
  tiles_per_task_ = ceil_div(kTaskSize, tile_slices_ * some);
  if (rows_usable && ragged) first_ragged_block_ = reads_on ? blocks_ - 1 : 0;
}

// Whether slices can be taken abreast where they lie. The operands must share a pitch, and a tile
// must stay in the L2 cache, since each vector uses only part of a cache line.
bool SlicePass::columns_usable() const {
  const int64_t step = along_.steps[0][0];
  bool usable = along_.rank == 1 && across_.sizes[0] % lanes_ == 0 && step > 0 &&
                tile_length_ <= std::max(kShortestPiece, kNearBytes / step);
  for (int i = 0; i < first_total_; ++i) {
    usable = usable && !operands_[i].converted && across_.steps[i][0] == operands_[i].size &&
             along_.steps[i][0] == step;
  }
  return usable;
}

void SlicePass::place_buffers() {
  const int64_t tile = pitch_ * (abreast_ ? tile_length_ : tile_slices_);
  int64_t spare = 0;
  for (int i = 0; i < count_; ++i) {
    Operand& operand = operands_[i];
    any_in_place_ |= operand.in_place;
    if (operand.in_place && first_ragged_block_ >= blocks_) continue;
    const int64_t elements = i >= first_total_ ? tile_slices_ : tile;
    operand.buffer = stage_bytes_;
    stage_bytes_ += round_up(elements * operand.loop_size, 64);
    if (operand.converted) spare = std::max(spare, elements * operand.size);
  }
  spare_buffer_ = stage_bytes_;
  stage_bytes_ += round_up(spare, 64);
}

void SlicePass::schedule(Plan& plan, int64_t piece_step) {
  // Empty slices may be countless, and only a total gets anything from them.
  if (blocks_ == 0 || (along_.count == 0 && first_total_ == count_)) return;
  piece_step_ = piece_step;
  threads_ = int(std::min<int64_t>(plan.threads(), ceil_div(blocks_ * pieces_, tiles_per_task_)));
  if (stage_bytes_ > (int64_t{1} << 60) / threads_) refuse("the workspace would be too large");
  plan.reserve_temporary(threads_ * stage_bytes_);
  plan.step([pass = std::move(*this)](const Run& run) { pass.run(run); });
}

void SlicePass::run(const Run& run) const {
  char* tensors[kMaxSliceOperands];
  for (int i = 0; i < count_; ++i) tensors[i] = run.data(operands_[i].place);
  const int64_t tiles = blocks_ * pieces_;
  parallel_for(ceil_div(tiles, tiles_per_task_), threads_, [&](int64_t task, int worker) {
    const int64_t end = std::min(tiles, (task + 1) * tiles_per_task_);
    for (int64_t tile = task * tiles_per_task_; tile < end; ++tile) {
      run_tile(tensors, tile, run.temporary() + worker * stage_bytes_);
    }
  });
}

void SlicePass::run_tile(char* const* tensors, int64_t tile, char* stage) const {
  // Successive tiles follow the first input's memory order.
  const int64_t block = abreast_ ? tile % blocks_ : tile / pieces_;
  const int64_t piece = abreast_ ? tile / blocks_ : tile % pieces_;
  const int64_t first = block * tile_slices_, start = piece * tile_length_;
  const Range slices{across_, first, std::min(tile_slices_, across_.count - first)};
  const Range positions{along_, start, std::min(tile_length_, along_.count - start)};
  const bool ragged = block >= first_ragged_block_ && piece + 1 == pieces_;
  const auto move_totals = [&] {
    static constexpr Nest kOneLine;
    for (int i = first_total_; i < count_; ++i) {
      move(i, tensors[i] + piece * piece_step_, {kOneLine, 0, 1}, slices, stage);
    }
  };
  const auto move_all = [&](int from, int to) {
    for (int i = from; i < to && positions.count > 0; ++i) {
      if (operands_[i].in_place && !ragged) continue;
      move(i, tensors[i], abreast_ ? positions : slices, abreast_ ? slices : positions, stage);
    }
  };

  move_all(0, first_output_);
  if (reads_totals_) move_totals();
  SliceBatch batch{{},          {},       positions.count, abreast_ ? pitch_ : lanes_,
                   ahead_,      abreast_, pieces_ > 1,     first_output_,
                   first_total_};
  const int64_t each = abreast_ ? lanes_ : 1;
  for (int64_t slice = 0, run; slice < slices.count; slice += run) {
    // Buffers have no seams, so without an operand in place the whole tile is one run.
    run = std::min(slices.count - slice, any_in_place_ ? across_.run(first + slice) : slices.count);
    for (int i = 0; i < count_; ++i) {
      const Operand& operand = operands_[i];
      const bool in_place = operand.in_place && !ragged && positions.count > 0;
      const int64_t step = in_place
                               ? across_.steps[i][0]
                               : (abreast_ || i >= first_total_ ? 1 : pitch_) * operand.loop_size;
      batch.data[i] =
          in_place ? tensors[i] + across_.offset(i, first + slice) + start * along_.steps[i][0]
                   : stage + operand.buffer + slice * step;
      batch.steps[i] = step * each;
    }
    loop_.body(functor_.data(), batch, ceil_div(run, each));
  }
  move_all(first_output_, first_total_);
  if (!reads_totals_) move_totals();
}

// Copies a tile from an input to its buffer, or from the buffer to any other operand.
void SlicePass::move(int index, char* tensor, Range lines, Range run, char* stage) const {
  const Operand& operand = operands_[index];
  const bool reading = index < first_output_ || (reads_totals_ && index >= first_total_);
  const int64_t line_step = lines.nest.steps[index][0], step = run.nest.steps[index][0];
  // Long dense runs are converted as they are copied. Others are gathered first, as they are.
  const bool dense = step == operand.size && run.nest.sizes[0] >= kShortRun;
  const bool two_steps = operand.converted && !dense;
  char* const buffer = stage + (two_steps ? spare_buffer_ : operand.buffer);
  const int64_t size = two_steps ? operand.size : operand.loop_size;
  const int64_t extent = (lines.count - 1) * pitch_ + run.count;

  if (two_steps && !reading) operand.convert(stage + operand.buffer, buffer, extent);
  for (int64_t line = 0, rows; line < lines.count; line += rows) {
    rows = std::min(lines.count - line, lines.nest.run(lines.first + line));
    for (int64_t at = 0, cols; at < run.count; at += cols) {
      cols = std::min(run.count - at, run.nest.run(run.first + at));
      const Strided near{buffer + (line * pitch_ + at) * size, pitch_ * size, size};
      const Strided far{tensor + lines.nest.offset(index, lines.first + line) +
                            run.nest.offset(index, run.first + at),
                        line_step, step};
      const Strided from = reading ? far : near, to = reading ? near : far;
      if (!dense) copy_matrix(from, to, rows, cols, size);
      for (int64_t row = 0; dense && row < rows; ++row) {
        if (abreast_ && row + kAhead < rows)
          prefetch(far.data + (row + kAhead) * line_step, cols * step);
        operand.convert(from.data + row * from.row_step, to.data + row * to.row_step, cols);
      }
    }
  }
  if (two_steps && reading) operand.convert(buffer, stage + operand.buffer, extent);
}

}  // namespace

void add_slice_pass(Plan& plan, const SliceOperands& operands, const SliceLoop& loop) {
  SlicePass(operands, loop, Cut::kNever).schedule(plan);
}

void add_reduction(Plan& plan, Axes axes, Span<View> inputs, const View& total,
                   const SliceLoop& first, const SliceLoop& merge) {
  SlicePass whole({axes, inputs, {}, {&total, 1}}, first, Cut::kToSuitLayout);
  if (whole.pieces() == 1) return whole.schedule(plan);
  const int axis = __builtin_ctz(axes);
  Shape shape = total.shape;
  shape[axis] = whole.pieces();
  const View partials = plan.scratch(shape, first.total_dtype);
  SlicePass({axes, inputs, {}, {partials.slice(axis, 0, 1)}}, first, Cut::kToSuitLayout)
      .schedule(plan, partials.strides[axis] * size_of(partials.dtype));
  add_slice_pass(plan, {axes, {partials}, {}, {total}}, merge);
}

bool worth_cutting(const Shape& shape, Axes axes) {
  const int64_t length = slice_length(shape, axes), slices = slice_length(shape, ~axes);
  return slices > 0 && (length > kLongestWhole || (length >= kShortestCut && slices < kFewSlices));
}

Pieces::Pieces(Plan& plan, const Shape& shape, Axes axes, int totals, DType dtype)
    : axes_(axes),
      across_(reduced_shape(shape, axes, true)),
      length_(slice_length(shape, axes)),
      totals_(plan.scratch({totals, across_.count(), ceil_div(length_, kLength)}, dtype)) {}

View Pieces::total(int index) const {
  View view = totals_.slice(0, index, 1);
  view.shape = across_;
  view.set_dense_strides();
  for (int64_t& stride : view.strides) stride *= count();
  const int axis = __builtin_ctz(axes_);
  view.shape[axis] = count(), view.strides[axis] = 1;
  return view;
}

void Pieces::measure(Plan& plan, Span<View> inputs, const SliceLoop& loop) const {
  finish(plan, inputs, {}, loop);
}

void Pieces::finish(Plan& plan, Span<View> inputs, Span<View> outputs,
                    const SliceLoop& loop) const {
  std::vector<View> firsts;
  for (int i = 0; i < totals_.shape[0]; ++i) {
    firsts.push_back(total(i).slice(__builtin_ctz(axes_), 0, 1));
  }
  SlicePass({axes_, inputs, outputs, firsts}, loop, Cut::kAsPieces)
      .schedule(plan, size_of(totals_.dtype));
}

}  // namespace opc::OPC_ISA
