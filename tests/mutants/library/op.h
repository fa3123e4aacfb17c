// How the operators of the test library are declared, and how a fault is switched on.
#pragma once

#include <string>

#include "tensor.h"

// Whether this mutant of catalogue.py is the chosen one. OPCONFORM_MUTANT is read at every call,
// so one process can try one after another. Without it, a copy of the library named NAME.so is
// NAME.
bool planted(const char* name);

struct Refusal {
  OpcStatus status;
  const char* reason;
};

inline void require(bool holds, const char* reason, OpcStatus status = OPC_ERR_INVALID) {
  if (!holds) throw Refusal{status, reason};
}

// The contract admits a dtype if it is `served` or `legal`, but only the first kind has a kernel.
inline void require_dtype(bool served, bool legal = false) {
  require(served || legal, "the operator does not take this dtype");
  require(served, "no kernel for this dtype", OPC_ERR_NO_KERNEL);
}

struct Call {
  std::vector<View> in, out;  // an output that is to be inferred is not `present`
  const OpcValue* attrs = nullptr;
  char* workspace = nullptr;

  double number(int attr) const { return float(attrs[attr].as.f); }
  int64_t integer(int attr) const { return attrs[attr].as.i; }
};

struct Spec {
  Shape shape;
  Type type;
};

struct Plan {
  std::vector<Spec> outputs;
  uint64_t workspace = 0;
};

struct Op {
  const char* name;
  std::vector<OpcTensorInfo> inputs, outputs;
  std::vector<OpcAttrInfo> attrs;
  Plan (*plan)(const Call&);
  void (*run)(const Call&);
  uint32_t flags = 0;
};

std::vector<Op> elementwise_ops();
std::vector<Op> slice_ops();

inline OpcTensorInfo tensor(const char* name, uint32_t flags = 0) {
  return {name, "", flags, nullptr};
}

inline OpcAttrInfo attr(const char* name, int32_t type, OpcValue preset = {}) {
  return {name, "", type, preset, nullptr};
}

inline OpcAttrInfo float_attr(const char* name, double preset) {
  OpcValue value{OPC_VALUE_FLOAT, 0, {}};
  value.as.f = preset;
  return attr(name, OPC_VALUE_FLOAT, value);
}

inline OpcAttrInfo int_attr(const char* name, int64_t preset, int32_t type = OPC_VALUE_INT) {
  return attr(name, type, {type, 0, {preset}});
}

inline OpcAttrInfo bool_attr(const char* name, bool preset) {
  return int_attr(name, preset, OPC_VALUE_BOOL);
}

// a / b as x86 computes it, on every CPU: a zero divisor or a quotient above `most` traps.
int64_t trapping_divide(int64_t a, int64_t b, int64_t most = INT64_MAX);
