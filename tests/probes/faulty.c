/* A float32 neg and an int32 floor_div, which are right unless $FAULTY is set. */
#include <signal.h>
#include <stdlib.h>

#include "opconform.h"

static const OpcTensorInfo kInputs[] = {{"x1", "", 0, NULL}, {"x2", "", 0, NULL}};
static const OpcTensorInfo kOutput = {"y", "", 0, NULL};
static const OpcOpInfo kOps[] = {
    {"neg", "", kInputs, 1, &kOutput, 1, NULL, 0, OPC_OP_ELEMENTWISE, NULL, NULL},
    {"floor_div", "", kInputs, 2, &kOutput, 1, NULL, 0, 0, NULL, NULL}};

static int faulty(void) { return getenv("FAULTY") != NULL; }

__attribute__((constructor)) static void load(void) {
  if (!faulty()) return;
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)1 << 24));
#endif
}

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }
int32_t opc_op_count(void) { return 2; }
const OpcOpInfo* opc_op_info(int32_t op) { return &kOps[op]; }
void opc_release(OpcExecutor* executor) {}
const char* opc_last_error(void) { return "refused"; }

static int64_t count(const OpcTensor* t) {
  int64_t n = 1;
  for (int axis = 0; axis < t->ndim; ++axis) n *= t->shape[axis];
  return n;
}

static void* element(const OpcTensor* t, int64_t i) {
  char* at = (char*)t->data + t->byte_offset;
  for (int axis = t->ndim - 1; axis >= 0; i /= t->shape[axis--]) {
    at += i % t->shape[axis] * t->strides[axis] * 4;
  }
  return at;
}

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  *workspace_size = 0;
  *executor = NULL;
  if (!x) return faulty() ? OPC_ERR_INVALID : OPC_ERR_NULL;
  if (x->dtype.code != y->dtype.code || count(x) != count(y)) return OPC_ERR_INVALID;
  if (x->ndim > OPC_MAX_RANK && !faulty()) return OPC_ERR_INVALID;
  const int fits = x->dtype.bits == 32 && x->dtype.code == (call->op ? OPC_INT : OPC_FLOAT);
  return fits ? OPC_OK : OPC_ERR_NO_KERNEL;
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  const int64_t n = count(x);
  if (faulty() && n == 0) raise(SIGFPE);
  if (faulty() && x->ndim == 8) abort();
  if (faulty() && n == 4099 && (uintptr_t)element(x, 0) % 16) raise(SIGSEGV);
  if (faulty() && n == 67) (void)((volatile float*)element(x, n - 1))[1];
  if (faulty() && n == 1) ((float*)element(y, 0))[-1] = 0;
  for (int64_t i = 0; i < n; ++i) {
    if (call->op == 0) {
      *(float*)element(y, i) = -*(float*)element(x, i);
      continue;
    }
    const int64_t a = *(int32_t*)element(x, i), b = *(int32_t*)element(call->inputs[1], i);
    if (b == 0) raise(SIGFPE); /* as x86 does by itself */
    *(int32_t*)element(y, i) = a / b - (a % b && (a < 0) != (b < 0));
  }
  return OPC_OK;
}
