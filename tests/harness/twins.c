/* Two kernels for one contract, dense and float32. The one that $WRONG names forgets the sign. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "opconform.h"

static const OpcTensorInfo kX = {"x", "", 0, NULL}, kY = {"y", "", 0, NULL};
static const OpcOpInfo kInfos[] = {
    {.name = "slow", .inputs = &kX, 1, &kY, 1, .contract = "neg"},
    {.name = "fast", .inputs = &kX, 1, &kY, 1, .contract = "neg"},
};

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }
int32_t opc_op_count(void) { return 2; }
const OpcOpInfo* opc_op_info(int32_t op) { return &kInfos[op]; }
void opc_release(OpcExecutor* executor) {}
const char* opc_last_error(void) { return "only multiples of 4"; }

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  *workspace_size = 0;
  *executor = NULL;
  return call->op == 1 && call->inputs[0]->shape[0] % 4 ? OPC_ERR_NO_KERNEL : OPC_OK;
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  const float sign = strcmp(kInfos[call->op].name, getenv("WRONG")) ? -1 : 1;
  const float* x = (const float*)((char*)call->inputs[0]->data + call->inputs[0]->byte_offset);
  float* y = (float*)((char*)call->outputs[0]->data + call->outputs[0]->byte_offset);
  for (int64_t i = 0; i < call->inputs[0]->shape[0]; ++i) y[i] = sign * x[i];
  return OPC_OK;
}
