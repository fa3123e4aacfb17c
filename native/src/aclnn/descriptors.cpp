#include "descriptors.h"

#include <cstring>

#include "api.h"

namespace aclcpu {
namespace {

template <class Handle, class T, class F>
Handle* create(const char* function, Kind kind, const F& fill) {
  void* handle = nullptr;
  guarded(function, [&] {
    auto object = std::make_shared<T>();
    fill(*object);
    handle = enrol(kind, object);
  });
  return static_cast<Handle*>(handle);
}

void require_values(const void* values, uint64_t count) {
  if (count && !values) fail(ACLNN_ERR_PARAM_NULLPTR, "the array of values is NULL");
}

std::vector<int64_t> copied(const int64_t* values, uint64_t count) {
  require_values(values, count);
  return {values, values + count};
}

template <class Handle, class Member>
Handle* create_list(const char* function, Kind kind, Member* const* members, uint64_t count) {
  return create<Handle, List>(function, kind, [&](List& list) {
    require_values(members, count);
    list.members.assign(members, members + count);
  });
}

aclnnStatus destroy(const char* function, const void* handle, Kind kind) {
  return guarded(function, [&] {
    if (!handle) return;
    look_up(handle, kind);
    drop(handle);
  });
}

aclnnStatus destroy_list(const char* function, const void* handle, Kind kind, Kind of) {
  std::vector<const void*> members;
  aclnnStatus status = guarded(function, [&] {
    if (!handle) return;
    members = static_cast<List&>(*look_up(handle, kind)).members;
    drop(handle);
  });
  for (const void* member : members) {
    if (const aclnnStatus failed = destroy(function, member, of)) status = failed;
  }
  return status;
}

}  // namespace

aclDataType dtype_of(const aclTensor* tensor) { return find<Tensor>(tensor).dtype; }

Dims shape_of(const aclTensor* tensor) {
  const std::vector<int64_t>& shape = find<Tensor>(tensor).shape;
  return {shape.data(), int64_t(shape.size())};
}

Dims values_of(const aclIntArray* array) {
  const std::vector<int64_t>& values = find<IntArray>(array).values;
  return {values.data(), int64_t(values.size())};
}

long double value_of(const aclScalar* scalar) {
  const Scalar& found = find<Scalar>(scalar);
  return read_number(found.bytes, to_opc(found.dtype));
}

aclDataType dtype_of(const aclScalar* scalar) { return find<Scalar>(scalar).dtype; }

long double rounded_on_chip(long double value, const aclTensor* like) {
  const OpcDType dtype = to_opc(dtype_of(like));
  if (!(chip() & kBefore950) || !is_float(dtype)) return value;
  char bytes[8];
  write_number(value, dtype, bytes);
  return read_number(bytes, dtype);
}

}  // namespace aclcpu

using namespace aclcpu;

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData) {
  return create<aclTensor, Tensor>(__func__, Kind::kTensor, [&](Tensor& tensor) {
    tensor.dtype = dataType;
    tensor.shape = copied(viewDims, viewDimsNum);
    tensor.storage = copied(storageDims, storageDimsNum);
    tensor.offset = offset;
    tensor.data = tensorData;
    tensor.strides.resize(viewDimsNum);
    int64_t dense = 1;
    for (uint64_t axis = viewDimsNum; axis--; dense *= viewDims[axis]) {
      tensor.strides[axis] = stride ? stride[axis] : dense;
    }
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar, Scalar>(__func__, Kind::kScalar, [&](Scalar& scalar) {
    require_values(value, 1);
    scalar.dtype = dataType;
    std::memcpy(scalar.bytes, value, to_opc(dataType).bits / 8);
  });
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create<aclIntArray, IntArray>(
      __func__, Kind::kIntArray, [&](IntArray& array) { array.values = copied(value, size); });
}

// No operator here reads these two kinds, so only their lifetimes are kept.
aclFloatArray* aclCreateFloatArray(const float* value, uint64_t size) {
  return create<aclFloatArray, Object>(__func__, Kind::kFloatArray,
                                       [&](Object&) { require_values(value, size); });
}

aclBoolArray* aclCreateBoolArray(const bool* value, uint64_t size) {
  return create<aclBoolArray, Object>(__func__, Kind::kBoolArray,
                                      [&](Object&) { require_values(value, size); });
}

aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create_list<aclTensorList>(__func__, Kind::kTensorList, value, size);
}

aclScalarList* aclCreateScalarList(const aclScalar* const* value, uint64_t size) {
  return create_list<aclScalarList>(__func__, Kind::kScalarList, value, size);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return destroy(__func__, tensor, Kind::kTensor);
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return destroy(__func__, scalar, Kind::kScalar);
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return destroy(__func__, array, Kind::kIntArray);
}

aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) {
  return destroy(__func__, array, Kind::kFloatArray);
}

aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) {
  return destroy(__func__, array, Kind::kBoolArray);
}

aclnnStatus aclDestroyTensorList(const aclTensorList* array) {
  return destroy_list(__func__, array, Kind::kTensorList, Kind::kTensor);
}

aclnnStatus aclDestroyScalarList(const aclScalarList* array) {
  return destroy_list(__func__, array, Kind::kScalarList, Kind::kScalar);
}
