/* A CANN that shares nothing with the stand-in. It appends each call to the file $MOCK_LOG, and
 * fails the one that $MOCK_FAIL names, once in a process. Every library is a build of this file. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  float* data;
  int64_t count, stride;
} Tensor;

typedef struct {
  int dtype;
  uint16_t low_bits;
} Scalar;

typedef struct {
  uint64_t size;
  int64_t first;
} Array;

typedef struct {
  Tensor *in, *out;
} Plan;

__attribute__((format(printf, 2, 3))) static int note(const char* call, const char* format, ...) {
  static bool has_failed;
  const char *log = getenv("MOCK_LOG"), *failing = getenv("MOCK_FAIL");
  FILE* file = log ? fopen(log, "a") : NULL;
  if (file) {
    va_list values;
    va_start(values, format);
    fprintf(file, "%d %s", getpid(), call);
    vfprintf(file, format, values);
    va_end(values);
    fclose(file);
  }
  if (has_failed || !failing || strcmp(failing, call)) return 0;
  has_failed = true;
  return getenv("MOCK_STATUS") ? atoi(getenv("MOCK_STATUS")) : 507015;
}

#define CALLED note(__func__, "\n")
#define ARRAY(Kind)                                          \
  void* aclCreate##Kind(const void* values, uint64_t size) { \
    Array* array = calloc(1, sizeof *array);                 \
    array->size = size;                                      \
    memcpy(&array->first, values, size ? 1 : 0);             \
    return array;                                            \
  }                                                          \
  int aclDestroy##Kind(void* array) { return CALLED; }

#ifdef RUNTIME
int aclInit(const char* path) { return CALLED; }
int aclFinalize(void) { return CALLED; }
const char* aclGetRecentErrMsg(void) { return "EZ1001: the mock\nsays no"; }
const char* aclrtGetSocName(void) { return "Mock910"; }
int aclrtGetDeviceCount(uint32_t* count) { return *count = 4, 0; }
int aclrtSetDevice(int32_t id) { return note(__func__, " %d\n", id); }
int aclrtResetDevice(int32_t id) { return note(__func__, " %d\n", id); }
int aclrtCreateStream(void** stream) { return *stream = stream, CALLED; }
int aclrtSynchronizeStream(void* stream) { return CALLED; }
int aclrtDestroyStream(void* stream) { return CALLED; }
int aclrtMalloc(void** memory, size_t size, int policy) { return *memory = malloc(size), CALLED; }
int aclrtFree(void* memory) { return free(memory), CALLED; }

int aclrtMemcpy(void* to, size_t room, const void* from, size_t size, int kind) {
  memcpy(to, from, size);
  return note(__func__, " %d\n", kind);
}

/* Only float32 vectors. */
Tensor* aclCreateTensor(const int64_t* dims, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t offset, int format, const int64_t* storage, uint64_t storage_rank,
                        float* data) {
  Tensor* tensor = malloc(sizeof *tensor);
  *tensor = (Tensor){data + offset, dims[0], strides[0]};
  note(__func__, " %ld %ld %ld %ld\n", dims[0], strides[0], offset, storage[0]);
  return tensor;
}

Scalar* aclCreateScalar(const uint16_t* value, int dtype) {
  Scalar* scalar = malloc(sizeof *scalar);
  *scalar = (Scalar){dtype, *value};
  return scalar;
}

int aclDestroyTensor(Tensor* tensor) { return CALLED; }
int aclDestroyScalar(Scalar* scalar) { return CALLED; }
int aclDestroyAclOpExecutor(Plan* plan) { return CALLED; }
ARRAY(IntArray)
ARRAY(FloatArray)
ARRAY(BoolArray)
ARRAY(TensorList)
ARRAY(ScalarList)

#elif defined(SIGN) /* operators, which are right if it is -1 */
static Plan plan;

int aclnnNegGetWorkspaceSize(Tensor* self, Tensor* out, uint64_t* size, Plan** executor) {
  if (self->count == 13) abort();
  plan = (Plan){self, out};
  return *size = 32, *executor = &plan, CALLED;
}

int aclnnNeg(char* workspace, uint64_t size, Plan* p, void* stream) {
  for (int64_t i = 0; i < p->in->count; ++i) {
    p->out->data[i * p->out->stride] = SIGN * p->in->data[i * p->in->stride];
  }
  if (p->in->count == 14) workspace[size] = 0;
  if (p->in->count == 15) p->out->data[-1] = 0;
  if (p->in->count == 16) return p->in->data[0] = 77, 161002;
  return CALLED;
}

/* In no table: a negation with its output first, and a parameter of many kinds. */
int aclnnOddGetWorkspaceSize(Tensor* out, Scalar* alpha, Tensor* x, Tensor* maskOptional,
                             Array* dims, bool flag, double eps, char* mode, int dtype,
                             int8_t level, Scalar* betaOptional, uint64_t* size, Plan** executor) {
  note(__func__, " %d:%x %d %lu:%ld %d %g %s %d %d %d\n", alpha->dtype, alpha->low_bits,
       !!maskOptional, dims->size, dims->first, flag, eps, mode, dtype, level, !!betaOptional);
  return aclnnNegGetWorkspaceSize(x, out, size, executor);
}

int aclnnOdd(char* workspace, uint64_t size, Plan* p, void* stream) {
  return aclnnNeg(workspace, size, p, stream);
}

/* In no table either, and in place. */
int aclnnInplaceNegGetWorkspaceSize(Tensor* selfRef, uint64_t* size, Plan** executor) {
  return aclnnNegGetWorkspaceSize(selfRef, selfRef, size, executor);
}

int aclnnInplaceNeg(char* workspace, uint64_t size, Plan* p, void* stream) {
  return aclnnNeg(workspace, size, p, stream);
}
#endif
