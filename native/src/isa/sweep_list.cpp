#include "isa/sweep_list.h"

#include <algorithm>

#include "core/threads.h"

namespace opc::OPC_ISA {
namespace {

// What it costs to start on a member, in elements.
constexpr int64_t kMemberCost = 256;

}  // namespace

void ListTasks::add(int64_t pieces, int64_t elements) {
  for (int64_t piece = 0; piece < pieces;) {
    if (room_ <= 0) {
      starts_.push_back({int(pieces_.size()), piece});
      room_ = kTaskElements;
    }
    const int64_t taken = std::min(pieces - piece, ceil_div(room_, elements));
    room_ -= taken * elements + kMemberCost;
    piece += taken;
  }
  pieces_.push_back(pieces);
}

void SweepList::add(Plan& plan, Span<Loop> loops, Span<View> inputs, Span<View> outputs) {
  const Loop& loop = detail::pick_loop(loops, inputs, outputs);
  const Tiling& tiling = sweeps_.emplace_back(plan, loop, inputs, outputs).tiling();
  tasks_.add(tiling.tiles, tiling.cols * tiling.rows);
  threads_ = int(std::clamp<int64_t>(tasks_.count(), 1, plan.threads()));
  stage_bytes_ = std::max(stage_bytes_, tiling.stage_bytes);
  plan.reserve_temporary(stage_bytes_ * threads_);
}

void SweepList::run_with(const Run& run, Maker maker, const void* context) const {
  parallel_for(tasks_.count(), threads_, [&](int64_t task, int worker) {
    tasks_.each(task, [&](int member, int64_t first, int64_t end) {
      alignas(std::max_align_t) char functor[kMaxFunctorBytes];
      maker(context, member, functor);
      sweeps_[member].run_tiles(run, functor, first, end, run.temporary() + worker * stage_bytes_);
    });
  });
}

}  // namespace opc::OPC_ISA
