/* A float32, dense hardtanh that misbehaves according to the number of elements. */
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "opconform.h"

enum { WRONG = 11, CRASH = 12, HANG = 13, EXIT = 14, REFUSE = 15, OVERRUN_WORKSPACE = 16 };

static const OpcTensorInfo kInput = {"x", "", 0, NULL};
static const OpcTensorInfo kOutput = {"y", "", 0, NULL};
static const OpcOpInfo kInfo = {"hardtanh", "", &kInput, 1, &kOutput, 1, NULL, 0, 0, NULL, NULL};

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }
int32_t opc_op_count(void) { return 1; }
const OpcOpInfo* opc_op_info(int32_t op) { return op == 0 ? &kInfo : NULL; }
void opc_release(OpcExecutor* executor) {}
const char* opc_last_error(void) { return "no \x1b[31mthanks"; }

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  if (call->inputs[0]->dtype.bits != 32) return OPC_ERR_NO_KERNEL;
  *workspace_size = 8;
  *executor = NULL;
  return call->inputs[0]->shape[0] == REFUSE ? OPC_ERR_INVALID : OPC_OK;
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  const float* x = (const float*)((char*)call->inputs[0]->data + call->inputs[0]->byte_offset);
  float* y = (float*)((char*)call->outputs[0]->data + call->outputs[0]->byte_offset);
  const int64_t n = call->inputs[0]->shape[0];
  for (int64_t i = 0; i < n; ++i) y[i] = x[i] < -1 ? -1 : x[i] > 1 ? 1 : x[i];
  if (n == WRONG) y[4] = 7;
  if (n == CRASH) raise(SIGSEGV);
  while (n == HANG) sleep(1);
  if (n == EXIT) exit(3);
  if (n == OVERRUN_WORKSPACE) ((char*)workspace)[workspace_size + 3] = 0;
  return OPC_OK;
}
