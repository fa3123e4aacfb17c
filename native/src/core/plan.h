// The two phases as a kernel sees them. Its planner reads the call through a Plan, declares the
// outputs and adds steps; opc_run() later hands each step a Run, which supplies the pointers.
#pragma once

#include <utility>
#include <vector>

#include "core/error.h"
#include "core/view.h"

namespace opc {

class Run {
 public:
  Run(const OpcCall& call, char* workspace, char* temporary)
      : call_(call), workspace_(workspace), temporary_(temporary) {}

  char* data(const Place& place) const;
  template <class T = char>
  T* data(const View& view) const {
    return reinterpret_cast<T*>(data(view.place));
  }
  char* temporary() const { return temporary_; }  // see Plan::reserve_temporary

 private:
  const OpcCall& call_;
  char* workspace_;
  char* temporary_;
};

struct Step {
  virtual ~Step() = default;
  virtual void run(const Run& run) const = 0;
};

class Plan {
 public:
  // Checks all that the description settles: counts, null pointers, ranks, attribute types.
  Plan(const OpcOpInfo& info, const OpcCall& call, OpcExecutor& executor);

  // Slots count tensors as the call does, with lists interleaved.
  int input_count() const { return call_.num_inputs; }
  int output_count() const { return call_.num_outputs; }
  int list_length() const { return list_length_; }
  bool has(int slot) const { return call_.inputs[slot] != nullptr; }
  View input(int slot) const;
  std::vector<View> inputs() const;                 // all that are present
  std::vector<int64_t> const_ints(int slot) const;  // the values of an OPC_TENSOR_CONST input

  // False for an OPC_TENSOR_OPTIONAL output that the caller does without.
  bool wants(int slot) const { return call_.outputs[slot] != nullptr; }
  // Fills in an output that the caller left to be inferred, and checks any other. One that is not
  // wanted goes to the workspace.
  View output(int slot, const Shape& shape, DType dtype);
  DType given_dtype(int slot) const;  // of an output; kNoDType if it is to be inferred

  float f32(const char* name) const { return float(f64(name)); }
  double f64(const char* name) const { return attr(name, OPC_VALUE_FLOAT).as.f; }
  int64_t i64(const char* name) const { return attr(name, OPC_VALUE_INT).as.i; }
  bool flag(const char* name) const { return attr(name, OPC_VALUE_BOOL).as.i != 0; }
  bool is(const char* name, const char* choice) const;  // compares a string attribute
  DType dtype(const char* name) const;
  Span<int64_t> ints(const char* name) const;  // both borrow from the call: do not capture them
  Span<double> floats(const char* name) const;

  // A dense tensor in the workspace, aligned to 64 bytes, that lasts for the whole run.
  View scratch(const Shape& shape, DType dtype);
  // Makes Run::temporary() at least this large. All steps share it, so it lasts for one step.
  void reserve_temporary(int64_t bytes);
  // The most threads that a step may use, for sizing per-thread memory.
  int threads() const { return threads_; }

  // Adds `f(const Run&)` to the work. Capture by value. A plan may run on several threads at once,
  // so `f` is const, and it should not allocate.
  template <class F>
  void step(F f) {
    struct Holder final : Step {
      explicit Holder(F&& function) : body(std::move(function)) {}
      void run(const Run& r) const override { body(r); }
      F body;
    };
    adopt(new Holder(std::move(f)));
  }

 private:
  const OpcValue& attr(const char* name, int32_t type) const;
  const OpcTensorInfo& input_info(int slot) const;
  const OpcTensorInfo& output_info(int slot) const;
  void check_counts();
  void adopt(Step* step);

  const OpcOpInfo& info_;
  const OpcCall& call_;
  OpcExecutor& executor_;
  int list_length_ = 1;
  int threads_;
};

}  // namespace opc
