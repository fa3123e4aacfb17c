// The sweeps of a list of tensors, which threads share as they would one long tensor.
#pragma once

#include <vector>

#include "isa/elementwise.h"

namespace opc::OPC_ISA {

// Cuts the pieces of a list's members into tasks of like cost, so that one task may hold many small
// members or a part of a large one. The cuts depend on the sizes alone.
class ListTasks {
 public:
  static constexpr int64_t kTaskElements = 16384;

  // The next member has this many pieces, with about `elements` in each.
  void add(int64_t pieces, int64_t elements);
  int64_t count() const { return int64_t(starts_.size()); }

  // Calls `f(member, first, end)` with each run of pieces that the task holds.
  template <class F>
  void each(int64_t task, const F& f) const {
    const Cut end = task + 1 < count() ? starts_[task + 1] : Cut{int(pieces_.size()), 0};
    Cut at = starts_[task];
    for (; at.member < end.member; at = {at.member + 1, 0}) {
      if (at.piece < pieces_[at.member]) f(at.member, at.piece, pieces_[at.member]);
    }
    if (at.piece < end.piece) f(at.member, at.piece, end.piece);
  }

 private:
  struct Cut {
    int member;
    int64_t piece;
  };
  std::vector<int64_t> pieces_;
  std::vector<Cut> starts_;
  int64_t room_ = 0;  // in the last task
};

class SweepList {
 public:
  explicit SweepList(const Plan& plan) { sweeps_.reserve(plan.list_length()); }

  // Adds the next member, as map_views would plan it with `loops_of<kSet, F>()`.
  void add(Plan& plan, Span<Loop> loops, Span<View> inputs, Span<View> outputs);

  // `make(member)` returns that member's functor, an F. Several threads call it.
  template <class Make>
  void run(const Run& run, const Make& make) const {
    const Maker maker = [](const void* context, int member, void* functor) {
      new (functor) auto((*static_cast<const Make*>(context))(member));
    };
    run_with(run, maker, &make);
  }

 private:
  using Maker = void (*)(const void* context, int member, void* functor);
  void run_with(const Run& run, Maker maker, const void* context) const;

  std::vector<Sweep> sweeps_;
  ListTasks tasks_;
  int64_t stage_bytes_ = 0;  // for each thread
  int threads_ = 1;
};

}  // namespace opc::OPC_ISA
