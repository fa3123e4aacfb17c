// The rule by which a scale or a zero point covers a tensor of codes.
#pragma once

#include "core/plan.h"

namespace opc::OPC_ISA {

constexpr int64_t kEndless = int64_t{1} << 60;  // the length of a block that is a whole axis

inline int64_t block_size_of(const Plan& p) {
  const long long size = p.i64("block_size");
  if (size < 0) refuse("block_size is %lld, but must be at least 0", size);
  return size;
}

// How many elements along an axis of `covered` share each of the `count` entries of `given`.
inline int64_t block_length(const View& given, int64_t count, const View& covered, int axis,
                            int64_t block_size) {
  const int64_t length = covered.shape[axis];
  if (count == 1) return kEndless;
  if (count == length) return 1;
  if (block_size && length && count == (length - 1) / block_size + 1) return block_size;
  if (!block_size && count && count < length && length % count == 0) return length / count;
  refuse("%s has shape %s, which does not cut %s of shape %s into %s", given.name,
         given.shape.text().c_str(), covered.name, covered.shape.text().c_str(),
         block_size ? "blocks of block_size" : "equal blocks");
}

}  // namespace opc::OPC_ISA
