#include "restrictions.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "chip.h"

namespace aclcpu {
namespace {

constexpr int kInvalid = ACLNN_ERR_PARAM_INVALID;
constexpr uint64_t kBlock = 32;

enum Rule {
  kDenseInputs,
  kDenseOutputs,
  kOneShape,
  kOneDtype,
  kSixAxes,
  kNoScalarIndex,
  kNoNegativeLambda,
  kUnordered
};

// The dtypes are in tools/chip_dtypes.toml.
const struct {
  const char* function;
  Rule rule;
  int chips;
} kRules[] = {{"aclnnGatherV2", kNoScalarIndex, kAnyChip},
              {"aclnnIsInf", kDenseOutputs, kAnyChip},
              {"aclnnLerp", kOneDtype, kAnyChip},
              {"aclnnMatmul", kSixAxes, kAnyChip},
              {"aclnnRmsNorm", kDenseOutputs, kAnyChip},
              {"aclnnRmsNormGrad", kDenseOutputs, kAnyChip},
              {"aclnnRmsNormGrad", kUnordered, kA2 | k310P},
              {"aclnnSiluBackward", kOneDtype, kBefore950},
              {"aclnnSiluBackward", kOneShape, kBefore950},
              {"aclnnSoftplusBackward", kOneShape, kAnyChip},
              {"aclnnSoftshrink", kNoNegativeLambda, kAnyChip},
              {"aclnnSoftshrinkBackward", kNoNegativeLambda, kAnyChip},
              {"aclnnSwiGlu", kDenseOutputs, kAnyChip},
              {"aclnnSwiGluGrad", kDenseOutputs, kAnyChip},
              {"aclnnTanhBackward", kOneDtype, kAnyChip}};

bool holds(const std::string& function, Rule rule) {
  // As a custom operator's generated function does, unless it asks for contiguous copies.
  const char* listed = std::getenv("OPCONFORM_ACLNN_DENSE_ONLY");
  if (listed && (rule == kDenseInputs || rule == kDenseOutputs) &&
      ("," + std::string(listed) + ",").find("," + function + ",") != std::string::npos) {
    return true;
  }
  const Chip imitated = chip();
  return std::any_of(std::begin(kRules), std::end(kRules), [&](const auto& each) {
    return each.rule == rule && each.chips & imitated && function == each.function;
  });
}

int64_t size_of(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

bool is_dense(const Tensor& tensor) {
  int64_t reach = 1;
  for (size_t axis = tensor.shape.size(); axis--; reach *= tensor.shape[axis]) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != reach) return !size_of(tensor.shape);
  }
  return true;
}

void add_tensors(const Operand& operand, std::vector<const Tensor*>& found) {
  if (operand.form == Operand::kList) {
    for (const void* member : find<List>(operand.handle).members) {
      found.push_back(&find<Tensor>(member));
    }
  } else if (operand.form == Operand::kTensor && operand.handle) {
    found.push_back(&find<Tensor>(operand.handle));
  }
}

void check_dtypes(const Parameter& parameter) {
  const int column = __builtin_ctz(chip());
  std::vector<const Tensor*> tensors;
  add_tensors(parameter.operand, tensors);
  for (const Tensor* tensor : tensors) {
    if (parameter.dtypes[column] >> tensor->dtype & 1) continue;
    fail(kInvalid, "%s has no kernel for %s of aclDataType %d", soc_name(), parameter.name,
         int(tensor->dtype));
  }
}

// Calls `visit` with the address of each element.
template <class Visit>
void each_element(const OpcTensor& tensor, int axis, char* at, const Visit& visit) {
  if (axis == tensor.ndim) return visit(at);
  const int64_t step = tensor.strides[axis] * (tensor.dtype.bits / 8);
  for (int64_t i = 0; i < tensor.shape[axis]; ++i) {
    each_element(tensor, axis + 1, at + i * step, visit);
  }
}

template <class Bits>
void saturate(const OpcTensor& tensor, char* first, Bits infinity) {
  constexpr Bits kSign = Bits(1) << (8 * sizeof(Bits) - 1);
  each_element(tensor, 0, first, [&](char* at) {
    Bits bits;
    std::memcpy(&bits, at, sizeof bits);
    const Bits magnitude = bits & ~kSign;
    bits = magnitude > infinity ? 0 : magnitude == infinity ? bits - 1 : bits;
    std::memcpy(at, &bits, sizeof bits);
  });
}

}  // namespace

void check_on_chip(const std::string& function, const Call& call, Parameters parameters) {
  for (const Parameter& parameter : chip() ? parameters : Parameters()) check_dtypes(parameter);
  std::vector<const Tensor*> inputs;
  for (const Operand& operand : call.inputs) add_tensors(operand, inputs);
  for (const Tensor* tensor : inputs) {
    if (!is_dense(*tensor) && holds(function, kDenseInputs)) {
      fail(ACLNN_ERR_INNER, "an input is not contiguous");
    }
    if (tensor->shape != inputs[0]->shape && holds(function, kOneShape)) {
      fail(kInvalid, "the inputs must have one shape");
    }
    if (tensor->dtype != inputs[0]->dtype && holds(function, kOneDtype)) {
      fail(kInvalid, "the inputs must have one dtype");
    }
    if (tensor->shape.size() > 6 && holds(function, kSixAxes)) {
      fail(kInvalid, "a tensor has more than 6 axes");
    }
  }
  if (holds(function, kNoScalarIndex) && inputs[1]->shape.empty()) {
    fail(kInvalid, "out needs an axis of length 1 for an index of rank 0");
  }
  if (holds(function, kNoNegativeLambda) && call.attrs[0].number < 0) {
    fail(kInvalid, "lambd is negative");
  }
}

bool ignores_output_strides(const std::string& function) { return holds(function, kDenseOutputs); }

void finish_on_chip(const std::string& function, const Tensor& tensor, const OpcTensor& written,
                    uint64_t room) {
  const uint64_t count = size_of(tensor.shape), width = written.dtype.bits / 8;
  if (!chip() || !count) return;
  char* const first = static_cast<char*>(written.data) + written.byte_offset;
  if (chip() & (k910 | k310P)) {
    if (tensor.dtype == ACL_FLOAT) saturate<uint32_t>(written, first, 0x7F800000);
    if (tensor.dtype == ACL_FLOAT16) saturate<uint16_t>(written, first, 0x7C00);
  }
  // In place of sums in another order, every other run changes the last bit of one result.
  if (holds(function, kUnordered) && !is_deterministic() && tensor.dtype == ACL_FLOAT) {
    static auto& runs = *new std::map<uint64_t, int>;
    *first ^= runs[count]++ & 1;
  }
  // A kernel stores whole blocks, so it gets an output directly only if that ends its storage.
  // Ascend 950 pads a storage less, so there the output must also start it.
  const bool ends_storage = tensor.offset + int64_t(count) == size_of(tensor.storage);
  if (!is_dense(tensor) || !ends_storage || (chip() == k950 && tensor.offset)) return;
  const uint64_t size = count * width, spare = room - written.byte_offset - size;
  std::memset(first + size, 0, std::min(-size % kBlock, spare));
}

}  // namespace aclcpu
