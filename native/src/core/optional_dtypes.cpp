// The tests compare what this file says of the contracts with the contracts.
#include "core/optional_dtypes.h"

#include <array>
#include <deque>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/executor.h"
#include "core/plan.h"

namespace opc {
namespace {

// Whether the call would be planned if each tensor had the dtype `replace(dtype, is_input)`.
template <class Replace>
bool plans_with(const Op& op, const OpcCall& call, Replace replace) {
  // Copies, which planning may write to.
  std::deque<OpcTensor> copies;
  std::deque<std::array<int64_t, kMaxRank>> inferred_shapes;
  const auto replaced = [&](const OpcTensor* tensor, bool input) -> OpcTensor* {
    if (!tensor) return nullptr;
    OpcTensor& copy = copies.emplace_back(*tensor);
    if (copy.ndim == OPC_INFER) {
      copy.shape = inferred_shapes.emplace_back().data();
    } else if (const DType dtype = from_abi(copy.dtype)) {
      copy.dtype = to_abi(replace(dtype, input));
    }
    return &copy;
  };
  std::vector<OpcTensor*> inputs, outputs;
  for (int i = 0; i < call.num_inputs; ++i) inputs.push_back(replaced(call.inputs[i], true));
  for (int i = 0; i < call.num_outputs; ++i) outputs.push_back(replaced(call.outputs[i], false));

  OpcCall other = call;
  other.inputs = inputs.data();
  other.outputs = outputs.data();
  try {
    OpcExecutor unused;
    Plan plan(op.info(), other, unused);
    op.planner()(plan);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The dtype in whose place the contract takes float64.
DType twin_of_float64(std::string_view op) {
  if (op == "logical_and" || op == "logical_not" || op == "logical_xor") return kBool;
  // The contracts of these take no float64.
  if (op == "scaled_matmul" || op.find("quant") != op.npos) return kNoDType;
  // These kernels take float64 already, in every place where their contracts do.
  const bool complete = op == "cast" || op.find("adamw_update") != op.npos;
  return complete || op == "hardtanh_grad" ? kNoDType : kFloat32;
}

bool only_lacks_float64(const Op& op, const OpcCall& call) {
  const DType twin = twin_of_float64(op.info().name);
  bool mixed = false, doubles = false;
  const auto narrowed = [&](DType dtype, bool input) {
    if (dtype != kFloat64) {
      mixed |= (dtype & kFloats) || (input && dtype == twin);
      return dtype;
    }
    doubles |= input;
    mixed |= !input && twin == kBool;
    return twin;
  };
  return twin && plans_with(op, call, narrowed) && doubles && !mixed;
}

bool is_comparison(std::string_view op) {
  return op == "equal" || op == "not_equal" || op == "less" || op == "less_equal" ||
         op == "greater" || op == "greater_equal";
}

// Whether the contract takes a first input of `x` with further ones of `y`, beyond its floats.
bool takes_operands(std::string_view op, DType x, DType y) {
  if (op == "pow") {
    if (x & (kFloat32 | kFloat64)) return y & (kInt32 | kInt64 | kUInt32 | kUInt64);
    if (x & (kInt32 | kInt64)) return y & (kFloat32 | kFloat64 | (x & kInt64));
    return x == kFloat16 && y == kFloat32;
  }
  if (x != y) return false;
  if (op == "clip_by_value" || op == "clip_by_value_v2") return x & (kInt8 | kUInt8);
  const bool arithmetic = op == "add" || op == "sub" || op == "mul" || op == "real_div" ||
                          op == "mod" || op == "floor_mod" || op == "maximum" || op == "minimum";
  return (arithmetic || is_comparison(op)) && (x & kIntegers);
}

bool only_lacks_operands(const Op& op, const OpcCall& call) {
  if (call.num_inputs < 2 || !call.inputs[0] || !call.inputs[1]) return false;
  const DType x = from_abi(call.inputs[0]->dtype), y = from_abi(call.inputs[1]->dtype);
  const bool compares = is_comparison(op.info().name);
  bool fits = true;
  int inputs = 0;
  const auto as_float = [&](DType dtype, bool input) {
    if (!input && compares) return dtype;
    fits &= dtype == (input && inputs++ ? y : x);
    return kFloat32;
  };
  return takes_operands(op.info().name, x, y) && plans_with(op, call, as_float) && fits;
}

}  // namespace

void fail_if_only_the_kernel_lacks(const Op& op, const OpcCall& call) {
  if (call.num_inputs < 1 || call.num_outputs < 0) return;
  if (only_lacks_float64(op, call)) fail(OPC_ERR_NO_KERNEL, "there is no float64 kernel");
  if (only_lacks_operands(op, call)) {
    fail(OPC_ERR_NO_KERNEL, "there is no kernel for %s and %s",
         name_of(from_abi(call.inputs[0]->dtype)), name_of(from_abi(call.inputs[1]->dtype)));
  }
}

}  // namespace opc
