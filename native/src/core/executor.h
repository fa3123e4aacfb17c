// What opc_plan() hands to opc_run().
#pragma once

#include <memory>
#include <vector>

#include "core/plan.h"

struct OpcExecutor {
  // What a run must know of one tensor to check its pointer.
  struct Slot {
    const char* name = "";
    int64_t alignment = 0;  // 0 for a tensor that is absent or empty, and so never touched
  };

  int32_t op = 0;
  std::vector<Slot> inputs, outputs;
  std::vector<std::unique_ptr<opc::Step>> steps;
  int64_t scratch_bytes = 0;
  int64_t temporary_bytes = 0;

  uint64_t workspace_size() const { return uint64_t(scratch_bytes + temporary_bytes); }
  void run(const OpcCall& call, void* workspace, uint64_t size) const;
};
