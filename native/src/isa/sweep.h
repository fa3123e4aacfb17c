// The elementwise scheduler. It feeds any layout and dtype to a loop that knows only dense arrays
// of one dtype: copy in, widen, loop, narrow, copy out, a tile at a time, on all threads.
#pragma once

#include <cstddef>

#include "core/plan.h"
#include "core/tiling.h"
#include "isa/convert.h"

namespace opc::OPC_ISA {

// How far ahead of their use inputs in main memory are asked for.
constexpr int64_t kAheadBytes = 2048;

// What a loop does about operands in main memory. Streaming needs one output, aligned to 64 bytes.
enum class Reach { kCached, kPrefetch, kPrefetchAndStream };

struct Loop {
  // `data` holds the inputs, then the outputs. `count` is a multiple of `lanes`; spare lanes of a
  // last vector hold zeros. An output may be the same array as an input.
  using Body = void (*)(const void* functor, char* const* data, int64_t count);

  Body body = nullptr;
  int64_t lanes = 1;  // a power of two
  int inputs = 1, outputs = 1;
  DType input_dtype = kNoDType, output_dtype = kNoDType;
  // Optional. Prefetching and streaming vector by vector overlaps with the arithmetic, unlike the
  // bursts between blocks that the sweep falls back on.
  void (*far_body)(const void* functor, char* const* data, int64_t count, Reach reach) = nullptr;
};

class Sweep {
 public:
  Sweep(Plan& plan, const Loop& loop, Span<View> inputs, Span<View> outputs);
  void run(const Run& run, const void* functor) const;

  // For a caller that shares several sweeps among threads. `stage` has the tiling's stage_bytes.
  const Tiling& tiling() const { return tiling_; }
  void run_tiles(const Run& run, const void* functor, int64_t first, int64_t end,
                 char* stage) const;

 private:
  struct Job;
  Job job_of(const Run& run, const void* functor) const;
  void plan_for_main_memory();
  void run_tile(const Job& job, int64_t tile, char* stage) const;
  void run_row(const Job& job, char* const* data, int64_t count) const;
  void run_blocks(const Job& job, char* const* data, int64_t start, int64_t end) const;
  DType loop_dtype(int operand) const;

  Tiling tiling_;
  Loop loop_;
  int threads_;
  Converter converters_[kMaxOperands];
  int64_t sizes_[kMaxOperands];       // of an element
  int64_t ahead_[kMaxOperands] = {};  // bytes from the elements in use to those to prefetch
  bool uncached_ = false, short_rows_ = false;
  // One bit for each operand.
  uint32_t repeated_ = 0;   // inputs with one value for a whole row
  uint32_t converted_ = 0;  // operands whose dtype is not the loop's
  uint32_t streamed_ = 0;   // outputs too large to be worth caching
};

constexpr size_t kMaxFunctorBytes = 128;

// Adds a step that runs a sweep with a copy of the functor, which is aligned as a scalar is.
void add_sweep(Plan& plan, const Loop& loop, Span<View> inputs, Span<View> outputs,
               const void* functor, size_t functor_size);

// Adds a step that copies a view, broadcasting it and converting as `converter` does.
void copy(Plan& plan, const View& from, const View& to);

// The view itself if it is dense and of this dtype, else a copy in the workspace that is.
View dense_input(Plan& plan, const View& view, DType dtype);

}  // namespace opc::OPC_ISA
