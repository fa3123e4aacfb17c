#include "core/executor.h"

namespace opc {
namespace {

void check_pointers(const std::vector<OpcExecutor::Slot>& slots, const OpcTensor* const* tensors) {
  for (size_t i = 0; i < slots.size(); ++i) {
    const OpcExecutor::Slot& slot = slots[i];
    if (slot.alignment == 0) continue;
    if (!tensors || !tensors[i]) fail(OPC_ERR_NULL, "%s is NULL", slot.name);
    if (!tensors[i]->data) fail(OPC_ERR_NULL, "the data of %s is NULL", slot.name);
    const uint64_t address =
        reinterpret_cast<uintptr_t>(tensors[i]->data) + tensors[i]->byte_offset;
    if (address & uint64_t(slot.alignment - 1)) {
      refuse("the data of %s is not aligned to its %d-byte elements", slot.name,
             int(slot.alignment));
    }
  }
}

}  // namespace

char* Run::data(const Place& place) const {
  if (place.kind == Place::kWorkspace) return workspace_ + place.offset;
  const OpcTensor* tensor =
      place.kind == Place::kInput ? call_.inputs[place.slot] : call_.outputs[place.slot];
  if (!tensor || !tensor->data) return nullptr;  // an empty tensor
  return static_cast<char*>(tensor->data) + (int64_t(tensor->byte_offset) + place.offset);
}

}  // namespace opc

void OpcExecutor::run(const OpcCall& call, void* workspace, uint64_t size) const {
  using namespace opc;
  if (call.op != op || size_t(call.num_inputs) != inputs.size() ||
      size_t(call.num_outputs) != outputs.size()) {
    refuse("the call is not the one that was planned");
  }
  check_pointers(inputs, call.inputs);
  check_pointers(outputs, call.outputs);
  if (workspace_size() > 0) {
    if (!workspace) fail(OPC_ERR_NULL, "the workspace is NULL");
    if (size < workspace_size()) {
      refuse("the workspace has %llu bytes, but the plan needs %llu",
             static_cast<unsigned long long>(size),
             static_cast<unsigned long long>(workspace_size()));
    }
    if (reinterpret_cast<uintptr_t>(workspace) % 64) {
      refuse("the workspace is not aligned to 64 bytes");
    }
  }
  char* const base = static_cast<char*>(workspace);
  const Run run(call, base, base + scratch_bytes);
  for (const auto& step : steps) step->run(run);
}
