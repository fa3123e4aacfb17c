/* Calls the stand-in from C, making the mistake that its argument names. Prints what it sees. */
#include <stdio.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_abs.h"
#include "aclnnop/aclnn_neg.h"

#define IF(mistake) if (!strcmp(argv[1], mistake))
#define UNLESS(mistake) if (strcmp(argv[1], mistake))
#define DO(call)                                                              \
  do {                                                                        \
    const int status = call;                                                  \
    if (status) printf("%.*s %d\n", (int)strcspn(#call, "("), #call, status); \
  } while (0)

int main(int argc, char** argv) {
  float host[16] = {1, 2};
  int64_t two = 2, sixteen = 16, stride = 1, offset = 0;
  uint64_t size;
  void *stream, *memory, *data;
  aclOpExecutor* executor;
  if (argc != 2) return 2;
  DO(aclInit(NULL));
  DO(aclrtSetDevice(0));
  DO(aclrtCreateStream(&stream));
  IF("other-device") DO(aclrtSetDevice(1));
  DO(aclrtMalloc(&memory, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST));
  IF("other-device") DO(aclrtSetDevice(0));
  DO(aclrtMemcpy(memory, sizeof host, host, sizeof host, ACL_MEMCPY_HOST_TO_DEVICE));
  IF("dereference") printf("%g", *(volatile float*)memory);
  IF("wrong-kind") DO(aclrtMemcpy(host, 4, memory, 4, ACL_MEMCPY_HOST_TO_DEVICE));

  data = memory;
  IF("host-data") data = host;
  IF("misaligned") data = (char*)memory + 4, sixteen = 2;
  IF("past-storage") offset = 15;
  IF("past-allocation") sixteen = 17;
  IF("backwards") offset = 1, stride = -1;
  aclTensor* x = aclCreateTensor(&two, 1, ACL_FLOAT, &stride, offset, 2, &sixteen, 1, data);
  if (aclnnNegGetWorkspaceSize(x, x, &size, &executor)) return puts(aclGetRecentErrMsg()), 0;
  IF("repeatable") DO(aclSetAclOpExecutorRepeatable(executor));
  IF("other-function") DO(aclnnAbs(NULL, 0, executor, stream));
  else UNLESS("never-run") DO(aclnnNeg(NULL, 0, executor, stream));
  IF("reuse") DO(aclnnNeg(NULL, 0, executor, stream));
  IF("repeatable") DO(aclnnNeg(NULL, 0, executor, stream));
  IF("repeatable") DO(aclDestroyAclOpExecutor(executor));
  IF("destroy-used") DO(aclDestroyAclOpExecutor(executor));
  IF("early-free") DO(aclrtFree(memory));
  IF("early-destroy") DO(aclDestroyTensor(x));
  UNLESS("no-sync") DO(aclrtSynchronizeStream(stream));
  DO(aclrtMemcpy(host, sizeof host, memory, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST));
  printf("%g %g\n", host[0], host[1]);

  IF("list-member") DO(aclDestroyTensorList(aclCreateTensorList((const aclTensor**)&x, 1)));
  UNLESS("leak-tensor") DO(aclDestroyTensor(x));
  UNLESS("leak-memory") DO(aclrtFree(memory));
  IF("double-free") DO(aclrtFree(memory));
  UNLESS("leak-stream") DO(aclrtDestroyStream(stream));
  UNLESS("no-reset") DO(aclrtResetDevice(0));
  UNLESS("no-finalize") DO(aclFinalize());
  return 0;
}
