// What the handles of acl_meta.h stand for.
#pragma once

#include "ledger.h"
#include "numbers.h"

namespace aclcpu {

struct Tensor : Object {
  static constexpr Kind kKind = Kind::kTensor;
  aclDataType dtype;
  std::vector<int64_t> shape, strides, storage;
  int64_t offset;
  void* data;
};

struct Scalar : Object {
  static constexpr Kind kKind = Kind::kScalar;
  aclDataType dtype;
  char bytes[8];
};

struct IntArray : Object {
  static constexpr Kind kKind = Kind::kIntArray;
  std::vector<int64_t> values;
};

struct List : Object {
  static constexpr Kind kKind = Kind::kTensorList;
  std::vector<const void*> members;
};

}  // namespace aclcpu
