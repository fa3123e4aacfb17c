// Calls aclnnHardtanhBackward, from aclInit to aclFinalize. Without an NPU, build it so:
//
//   export ASCEND_HOME_PATH=$(opconform aclnn-home)
//   c++ -std=c++17 hardtanh_backward.cpp -o hardtanh_backward -I"$ASCEND_HOME_PATH/include"
//       -L"$ASCEND_HOME_PATH/lib64" -Wl,-rpath,"$ASCEND_HOME_PATH/lib64"
//       -lascendcl -lnnopbase -lopapi_nn
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_hardtanh_backward.h"

namespace {

void check(int status, const char* call) {
  if (status == ACL_SUCCESS) return;
  const char* text = aclGetRecentErrMsg();
  std::fprintf(stderr, "%s returned %d: %s\n", call, status, text ? text : "");
  std::exit(EXIT_FAILURE);
}

#define CHECK(call) check(call, #call)

// A descriptor only borrows its device memory, so the two are released separately.
struct DeviceTensor {
  void* memory = nullptr;
  aclTensor* descriptor = nullptr;
};

// A dense 4 x 2 matrix. Strides and offsets count elements.
DeviceTensor upload(const std::vector<float>& values) {
  const int64_t shape[] = {4, 2}, strides[] = {2, 1};
  const size_t bytes = values.size() * sizeof(float);
  DeviceTensor tensor;
  CHECK(aclrtMalloc(&tensor.memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  CHECK(aclrtMemcpy(tensor.memory, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  tensor.descriptor =
      aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 2, tensor.memory);
  check(!tensor.descriptor, "aclCreateTensor");
  return tensor;
}

aclScalar* scalar(float value) {
  aclScalar* made = aclCreateScalar(&value, ACL_FLOAT);
  check(!made, "aclCreateScalar");
  return made;
}

}  // namespace

int main() {
  const int32_t device = 0;
  aclrtStream stream = nullptr;
  CHECK(aclInit(nullptr));
  CHECK(aclrtSetDevice(device));
  CHECK(aclrtCreateStream(&stream));

  std::vector<float> result(8);
  const DeviceTensor grad = upload({0, 1, 2, 3, 4, 5, 6, 7});
  const DeviceTensor self = upload({1, 1, 1, 2, 1, 2, 3, 3});
  const DeviceTensor out = upload(result);
  aclScalar* const min = scalar(1.2f);
  aclScalar* const max = scalar(2.4f);

  // The first phase checks and plans. The gradient comes first, unlike in the kernel's own order.
  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  CHECK(aclnnHardtanhBackwardGetWorkspaceSize(grad.descriptor, self.descriptor, min, max,
                                              out.descriptor, &workspace_size, &executor));
  void* workspace = nullptr;
  if (workspace_size > 0) CHECK(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));

  // The second uses the executor up and only queues the work. A copy would not wait for it.
  CHECK(aclnnHardtanhBackward(workspace, workspace_size, executor, stream));
  CHECK(aclrtSynchronizeStream(stream));

  const size_t bytes = result.size() * sizeof(float);
  CHECK(aclrtMemcpy(result.data(), bytes, out.memory, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  for (const float value : result) std::printf("%g ", value);
  std::printf("\n");  // 0 0 0 3 0 5 0 0: only two elements of self lie between the bounds

  CHECK(aclDestroyScalar(min));
  CHECK(aclDestroyScalar(max));
  for (const DeviceTensor& tensor : {grad, self, out}) {
    CHECK(aclDestroyTensor(tensor.descriptor));
    CHECK(aclrtFree(tensor.memory));
  }
  if (workspace) CHECK(aclrtFree(workspace));
  CHECK(aclrtDestroyStream(stream));
  CHECK(aclrtResetDevice(device));
  CHECK(aclFinalize());
}
