#include "core/float64.h"

#include <array>
#include <deque>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/executor.h"
#include "core/plan.h"

namespace opc {
namespace {

// The dtype in whose place the contract takes float64. The tests compare this with the contracts.
DType twin_of_float64(std::string_view op) {
  if (op == "logical_and" || op == "logical_not" || op == "logical_xor") return kBool;
  // The contracts of these take no float64.
  if (op == "scaled_matmul" || op.find("quant") != op.npos) return kNoDType;
  // These kernels take float64 already, in every place where their contracts do.
  const bool complete = op == "cast" || op.find("adamw_update") != op.npos;
  return complete || op == "hardtanh_grad" ? kNoDType : kFloat32;
}

}  // namespace

bool only_lacks_float64(const Op& op, const OpcCall& call) {
  const DType twin = twin_of_float64(op.info().name);
  if (!twin || call.num_inputs < 1 || call.num_outputs < 0) return false;

  // The same call with the twin in place of float64, on copies that planning may write to.
  std::deque<OpcTensor> copies;
  std::deque<std::array<int64_t, kMaxRank>> inferred_shapes;
  bool mixed = false, doubles = false;
  const auto narrowed = [&](const OpcTensor* tensor, bool input) -> OpcTensor* {
    if (!tensor) return nullptr;
    OpcTensor& copy = copies.emplace_back(*tensor);
    if (copy.ndim == OPC_INFER) {
      copy.shape = inferred_shapes.emplace_back().data();
    } else if (const DType dtype = from_abi(copy.dtype); dtype == kFloat64) {
      copy.dtype = to_abi(twin);
      doubles |= input;
      mixed |= !input && twin == kBool;
    } else {
      mixed |= (dtype & kFloats) || (input && dtype == twin);
    }
    return &copy;
  };
  std::vector<OpcTensor*> inputs, outputs;
  for (int i = 0; i < call.num_inputs; ++i) inputs.push_back(narrowed(call.inputs[i], true));
  for (int i = 0; i < call.num_outputs; ++i) outputs.push_back(narrowed(call.outputs[i], false));
  if (mixed || !doubles) return false;

  OpcCall narrow = call;
  narrow.inputs = inputs.data();
  narrow.outputs = outputs.data();
  try {
    OpcExecutor unused;
    Plan plan(op.info(), narrow, unused);
    op.planner()(plan);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace opc
