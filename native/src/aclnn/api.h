// The kernel call that an aclnn function's arguments stand for, and how it is planned and run.
#pragma once

#include <initializer_list>

#include "chip.h"
#include "status.h"

#pragma GCC visibility push(default)
namespace aclcpu {

struct Dims {
  const int64_t* data;
  int64_t size;

  bool operator==(Dims other) const {
    for (int64_t i = 0; i < size && size == other.size; ++i) {
      if (data[i] != other.data[i]) return false;
    }
    return size == other.size;
  }
};

// Each throws 161001 for NULL.
aclDataType dtype_of(const aclTensor* tensor);
Dims shape_of(const aclTensor* tensor);
Dims values_of(const aclIntArray* array);
long double value_of(const aclScalar* scalar);
aclDataType dtype_of(const aclScalar* scalar);

// Before Ascend 950, some functions convert a scalar to the dtype of a float tensor.
long double rounded_on_chip(long double value, const aclTensor* like);

// A kernel's tensor. A NULL aclTensor stays NULL, for the kernel to accept or refuse.
struct Operand {
  enum Form {
    kEnd,
    kTensor,
    kSqueezed,  // a tensor without the axis `number`, which has length 1
    kList,
    kInts,     // an aclIntArray, as an int64 tensor
    kScalars,  // an aclScalarList, as a vector: int64 beside integers, else as kFactor
    kNumber,   // a 0-d tensor with the dtype of the first input
    kFactor,   // the same, but float32 beside a 16-bit float
    kAxis,     // a 0-d int64 tensor
    kAllAxes,  // every axis of the first input
    kScratch   // an output that the caller does not want
  };

  Operand(Form form = kEnd, long double number = 0) : form(form), number(number) {}
  Operand(const aclTensor* tensor) : form(kTensor), handle(tensor) {}
  Operand(const aclTensorList* list) : form(kList), handle(list) {}
  Operand(const aclIntArray* array) : form(kInts), handle(array) {}
  Operand(const aclScalarList* list) : form(kScalars), handle(list) {}
  Operand(const aclScalar* scalar) : form(kNumber), number(value_of(scalar)) {}

  Form form;
  const void* handle = nullptr;
  long double number = 0;
};

inline Operand axis(int64_t dim) { return {Operand::kAxis, static_cast<long double>(dim)}; }
inline Operand factor(const aclScalar* scalar) { return {Operand::kFactor, value_of(scalar)}; }

// A kernel's attribute. A number, an aclDataType included, takes the type that the kernel declares.
struct Attr {
  Attr() = default;
  Attr(const char* name, double number) : name(name), number(number) {}
  Attr(const char* name, const aclScalar* scalar) : name(name), number(double(value_of(scalar))) {}
  Attr(const char* name, const aclIntArray* array) : name(name), ints(values_of(array)) {}
  Attr(const char* name, const char* text) : name(name), text(text) {
    if (!text) fail(ACLNN_ERR_PARAM_NULLPTR, "%s is NULL", name);
  }

  const char* name = nullptr;
  const char* text = nullptr;
  double number = 0;
  Dims ints = {nullptr, -1};
};

// Optional inputs at the end and attributes with defaults may be left out.
struct Call {
  const char* kernel;  // NULL for a call that has nothing to do
  Operand inputs[24];
  Operand outputs[8];
  Attr attrs[12] = {};
  aclnnStatus refusal = ACLNN_ERR_PARAM_INVALID;  // what the kernel's 161002 becomes
};

// A tensor or a list, with the dtypes that it may have on each Chip: a bit for each aclDataType.
struct Parameter {
  const char* name;
  Operand operand;
  uint64_t dtypes[4];
};
using Parameters = std::initializer_list<Parameter>;

aclnnStatus first_phase(const char* function, uint64_t* workspace_size, aclOpExecutor** executor,
                        Parameters parameters, Call (*describe)(const void*),
                        const void* arguments) noexcept;
aclnnStatus second_phase(const char* function, void* workspace, uint64_t workspace_size,
                         aclOpExecutor* executor, aclrtStream stream) noexcept;

}  // namespace aclcpu
#pragma GCC visibility pop

namespace aclcpu {

// The body of aclnn<Name>GetWorkspaceSize. `describe` makes a Call, and may throw.
template <class Describe>
aclnnStatus first_phase(const char* function, uint64_t* workspace_size, aclOpExecutor** executor,
                        Parameters parameters, const Describe& describe) noexcept {
  const auto call = [](const void* closure) { return (*static_cast<const Describe*>(closure))(); };
  return first_phase(function, workspace_size, executor, parameters, call, &describe);
}

// An optional input that the function lacks.
constexpr const aclTensor* kAbsent = nullptr;

// An empty list of axes means all of them.
inline Operand axes_or_all(const aclIntArray* dims) {
  return values_of(dims).size ? Operand(dims) : Operand::kAllAxes;
}

// An attribute that the function takes as the position of its word.
inline Attr numbered(const char* name, int64_t code, std::initializer_list<const char*> words) {
  const int count = int(words.size());
  if (code < 0 || code >= count) {
    fail(ACLNN_ERR_PARAM_INVALID, "%s must be from 0 to %d", name, count - 1);
  }
  return {name, words.begin()[code]};
}

// The dtype that a caller asks to compute in must be that of the output.
inline void require_dtype(const aclTensor* out, aclDataType dtype) {
  if (dtype_of(out) != dtype) fail(ACLNN_ERR_PARAM_INVALID, "dtype is not that of out");
}

}  // namespace aclcpu
