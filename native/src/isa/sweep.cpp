#include "isa/sweep.h"

#include <algorithm>
#include <cstring>

#include "core/threads.h"
#include "isa/memory.h"
#include "isa/strided.h"

namespace opc::OPC_ISA {
namespace {

// Elements converted at a time. The buffers of all operands stay in the L1 cache.
constexpr int64_t kBlock = 256;
// Operands of this size in all will not stay in the last-level cache. So outputs are written past
// it, and the rest is asked for further ahead than the hardware's own prefetching looks.
constexpr double kUncachedBytes = 48 << 20;
// From this size some may come from main memory, and prefetching pays if there are several inputs.
constexpr double kPrefetchedBytes = 16 << 20;
// Prefetches go out in bursts of this much for each input. More would stall the core.
constexpr int64_t kBurstBytes = 512;
// From this length, a row gains more from aligned vectors than a partial first one costs.
constexpr int64_t kAlignedRow = 4096;

void repeat_first(char* buffer, int64_t count, int64_t size) {
  copy_matrix({buffer, 0, 0}, {buffer + size, 0, size}, 1, count - 1, size);
}

}  // namespace

struct Sweep::Job {
  const void* functor;
  uint32_t streamed;
  char* origins[kMaxOperands];
};

Sweep::Sweep(Plan& plan, const Loop& loop, Span<View> inputs, Span<View> outputs)
    : tiling_(inputs, outputs), loop_(loop) {
  if (inputs.size != loop.inputs || outputs.size != loop.outputs) {
    fail(OPC_ERR_INTERNAL, "the functor maps %d inputs to %d outputs, but is given %d and %d",
         loop.inputs, loop.outputs, inputs.size, outputs.size);
  }
  // A loop on whole vectors of bytes is so quick that waking a thread takes several tasks to repay.
  const int64_t tiles_per_thread = tiling_.tiles_per_task * (loop.lanes == kVectorBytes ? 4 : 1);
  threads_ = int(std::min<int64_t>(plan.threads(), ceil_div(tiling_.tiles, tiles_per_thread)));
  plan.reserve_temporary(tiling_.stage_bytes * threads_);
  for (int i = 0; i < tiling_.operand_count; ++i) {
    const Tiling::Operand& operand = tiling_.operands[i];
    converters_[i] = i < loop.inputs ? converter(operand.dtype, loop.input_dtype)
                                     : converter(loop.output_dtype, operand.dtype);
    if (operand.dtype != loop_dtype(i)) converted_ |= 1u << i;
    if (!operand.staged && operand.strides[0] == 0) repeated_ |= 1u << i;
  }
  double bytes = 0;
  for (int i = 0; i < tiling_.operand_count; ++i) {
    sizes_[i] = size_of(tiling_.operands[i].dtype);
    if (!(repeated_ >> i & 1)) bytes += double(outputs[0].count()) * double(sizes_[i]);
  }
  if (bytes >= kUncachedBytes) {
    plan_for_main_memory();
  } else if (bytes >= kPrefetchedBytes && loop.inputs > 1) {
    uncached_ = loop.far_body && !repeated_ && !converted_ && tiling_.cols >= kAlignedRow;
  }
}

void Sweep::plan_for_main_memory() {
  const Tiling& t = tiling_;
  uncached_ = true;
  for (int i = 0; i < t.operand_count; ++i) {
    if (t.operands[i].staged || repeated_ >> i & 1) continue;
    if (i >= loop_.inputs) {
      if (kCanStream) streamed_ |= (1u << i) & ~converted_;
      continue;
    }
    // What follows a short row in memory may belong to a much later tile.
    const bool by_rows = !t.packed && t.rows > 1 && t.cols * sizes_[i] <= 2 * kAheadBytes;
    short_rows_ |= by_rows;
    ahead_[i] = by_rows ? t.operands[i].strides[1] * ceil_div(kAheadBytes, t.cols * sizes_[i])
                        : kAheadBytes;
  }
}

DType Sweep::loop_dtype(int operand) const {
  return operand < loop_.inputs ? loop_.input_dtype : loop_.output_dtype;
}

Sweep::Job Sweep::job_of(const Run& run, const void* functor) const {
  const Tiling& t = tiling_;
  Job job = {};
  job.functor = functor;
  for (int i = 0; i < t.operand_count; ++i) job.origins[i] = run.data(t.operands[i].place);
  // An output that is also an input is in the cache already.
  job.streamed = streamed_;
  for (int i = t.input_count; job.streamed && i < t.operand_count; ++i) {
    if (std::count(job.origins, job.origins + t.input_count, job.origins[i])) {
      job.streamed &= ~(1u << i);
    }
  }
  return job;
}

void Sweep::run_tiles(const Run& run, const void* functor, int64_t first, int64_t end,
                      char* stage) const {
  if (first == end) return;
  const Job job = job_of(run, functor);
  for (int64_t tile = first; tile < end; ++tile) run_tile(job, tile, stage);
  if (job.streamed) finish_streaming();
}

void Sweep::run(const Run& run, const void* functor) const {
  const Tiling& t = tiling_;
  if (t.tiles == 0) return;
  const Job job = job_of(run, functor);
  if (t.tiles == 1) return run_tile(job, 0, run.temporary());
  // Captured by value, since a worker waits for another core's cache at each pointer it follows.
  const auto body = [this, job, stages = run.temporary()](int64_t task, int worker) {
    __builtin_prefetch(job.functor);
    const int64_t end = std::min(tiling_.tiles, (task + 1) * tiling_.tiles_per_task);
    for (int64_t tile = task * tiling_.tiles_per_task; tile < end; ++tile) {
      run_tile(job, tile, stages + worker * tiling_.stage_bytes);
    }
    if (job.streamed) finish_streaming();
  };
  parallel_for(ceil_div(t.tiles, t.tiles_per_task), threads_, body);
}

void Sweep::run_tile(const Job& job, int64_t tile, char* stage) const {
  const Tiling& t = tiling_;
  int64_t corner[kMaxRank] = {};
  for (int d = 0; tile > 0; ++d) {
    const int64_t extent = d == 0 ? t.cols : d == 1 ? t.rows : 1;
    const int64_t count = ceil_div(t.sizes[d], extent);
    corner[d] = tile % count * extent;
    tile /= count;
  }
  const int64_t cols = std::min(t.cols, t.sizes[0] - corner[0]);
  const int64_t rows = std::min(t.rows, t.sizes[1] - corner[1]);

  Strided tensors[kMaxOperands], dense[kMaxOperands];
  for (int i = 0; i < t.operand_count; ++i) {
    const Tiling::Operand& operand = t.operands[i];
    int64_t offset = 0;
    for (int d = 0; d < t.rank; ++d) offset += corner[d] * operand.strides[d];
    dense[i] = tensors[i] = {job.origins[i] + offset, operand.strides[1], operand.strides[0]};
    if (!operand.staged) continue;
    dense[i] = {stage + operand.stage_offset, operand.stage_pitch, size_of(operand.dtype)};
    if (i < t.input_count) copy_matrix(tensors[i], dense[i], rows, cols, dense[i].col_step);
  }
  const bool plain = !(repeated_ || converted_ || uncached_ || t.packed) && cols < kAlignedRow &&
                     (cols & (loop_.lanes - 1)) == 0;
  for (int64_t row = 0; row < (t.packed ? 1 : rows); ++row) {
    char* data[kMaxOperands];
    for (int i = 0; i < t.operand_count; ++i) data[i] = dense[i].data + row * dense[i].row_step;
    plain ? loop_.body(job.functor, data, cols) : run_row(job, data, t.packed ? rows * cols : cols);
  }
  for (int i = t.input_count; i < t.operand_count; ++i) {
    if (t.operands[i].staged) copy_matrix(dense[i], tensors[i], rows, cols, dense[i].col_step);
  }
}

void Sweep::run_row(const Job& job, char* const* data, int64_t count) const {
  const bool far = uncached_ && loop_.far_body && !short_rows_ && count >= kAlignedRow &&
                   (loop_.outputs == 1 || !job.streamed);
  if (repeated_ || converted_ || (uncached_ && !far)) return run_blocks(job, data, 0, count);
  // Arrays tend to share their offset within a cache line, so aligning one aligns them all.
  const int leader = far ? loop_.inputs : 0;
  const int64_t head =
      count < kAlignedRow ? 0 : -reinterpret_cast<uintptr_t>(data[leader]) % 64 / sizes_[leader];
  const int64_t end = head + ((count - head) & -loop_.lanes);
  if (head > 0) run_blocks(job, data, 0, head);
  char* aligned[kMaxOperands];
  for (int i = 0; i < tiling_.operand_count; ++i) aligned[i] = data[i] + head * sizes_[i];
  if (far) {
    const Reach reach = job.streamed ? Reach::kPrefetchAndStream : Reach::kPrefetch;
    loop_.far_body(job.functor, aligned, end - head, reach);
  } else {
    loop_.body(job.functor, aligned, end - head);
  }
  if (end < count) run_blocks(job, data, end, count);
}

// Goes through buffers for the operands that need it, and for all of them in a last partial
// vector, so that nothing beyond the end of a row is touched.
void Sweep::run_blocks(const Job& job, char* const* data, int64_t start, int64_t end) const {
  // The extra cache line keeps the buffers from falling on the same sets.
  alignas(64) char buffers[kMaxOperands][kBlock * 8 + 64];
  const int inputs = tiling_.input_count, operands = tiling_.operand_count;
  const int64_t input_size = size_of(loop_.input_dtype);
  for (int i = 0; i < inputs; ++i) {
    if (!(repeated_ >> i & 1)) continue;
    converters_[i](data[i], buffers[i], 1);
    repeat_first(buffers[i], std::min(kBlock, round_up(end - start, loop_.lanes)), input_size);
  }
  const int64_t block = uncached_ ? std::min(kBlock, kBurstBytes / input_size) : kBlock;
  while (start < end) {
    const bool partial = end - start < loop_.lanes;
    int64_t count = partial ? end - start : std::min(block, (end - start) & -loop_.lanes);
    if (job.streamed && loop_.lanes == 1) {  // a copy: a short first block aligns the others
      const uintptr_t target = reinterpret_cast<uintptr_t>(data[inputs] + start * sizes_[inputs]);
      if (target % 64) count = std::min<int64_t>(count, -target % 64 / sizes_[inputs]);
    }
    const uint32_t buffered = partial ? ~0u : repeated_ | converted_ | job.streamed;
    char *here[kMaxOperands], *arguments[kMaxOperands];
    for (int i = 0; i < operands; ++i) {
      arguments[i] = buffers[i];
      if (repeated_ >> i & 1) continue;
      const int64_t size = sizes_[i];
      here[i] = data[i] + start * size;
      if (ahead_[i]) prefetch(here[i] + ahead_[i], count * size);
      if (!(buffered >> i & 1)) {
        arguments[i] = here[i];
      } else if (i < inputs) {
        if (partial) std::memset(buffers[i], 0, kVectorBytes);
        converters_[i](here[i], buffers[i], count);
      }
    }
    loop_.body(job.functor, arguments, partial ? loop_.lanes : count);
    for (int i = inputs; i < operands; ++i) {
      if (job.streamed >> i & 1) {
        stream(here[i], buffers[i], count * size_of(loop_.output_dtype));
      } else if (buffered >> i & 1) {
        converters_[i](buffers[i], here[i], count);
      }
    }
    start += count;
  }
}

void add_sweep(Plan& plan, const Loop& loop, Span<View> inputs, Span<View> outputs,
               const void* functor, size_t functor_size) {
  struct State {
    alignas(std::max_align_t) char bytes[kMaxFunctorBytes];
  } state = {};
  std::memcpy(state.bytes, functor, functor_size);
  plan.step([sweep = Sweep(plan, loop, inputs, outputs), state](const Run& run) {
    sweep.run(run, state.bytes);
  });
}

void copy(Plan& plan, const View& from, const View& to) {
  Loop loop;
  const bool direct = from.dtype == to.dtype || (from.dtype & kFloats && to.dtype & kFloatTargets);
  loop.input_dtype = direct ? from.dtype : compute_type(from.dtype);
  loop.output_dtype = to.dtype;
  loop.body = [](const void* functor, char* const* data, int64_t count) {
    load_bytes<Converter>(functor)(data[0], data[1], count);
  };
  const Converter convert = converter(loop.input_dtype, loop.output_dtype);
  add_sweep(plan, loop, {from}, {to}, &convert, sizeof convert);
}

View dense_input(Plan& plan, const View& view, DType dtype) {
  if (view.is_dense() && view.dtype == dtype) return view;
  View result = plan.scratch(view.shape, dtype);
  result.name = view.name;
  copy(plan, view, result);
  return result;
}

}  // namespace opc::OPC_ISA
