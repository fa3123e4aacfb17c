/* A whole library behind the opconform C ABI, for `--backend lib:kernel.so`.
 *
 *     cc -O2 -shared -fPIC kernel.c -o kernel.so
 *
 * To implement a bundled operator instead, take its name, tensors and attributes from
 * `opconform ops NAME`, and answer OPC_ERR_NO_KERNEL for the dtypes that you lack.
 */
#include <stddef.h>
#include <string.h>

#include "opconform.h"

/* ---- The description, from which Python functions and documentation are generated ---- */

static const OpcTensorInfo kInputs[] = {{.name = "x", .description = "The values."}};
static const OpcTensorInfo kOutputs[] = {{.name = "y", .description = "The result."}};
static const OpcAttrInfo kAttrs[] = {{.name = "scale",
                                      .description = "The factor.",
                                      .type = OPC_VALUE_FLOAT,
                                      .default_value = {.type = OPC_VALUE_FLOAT, .as.f = 1.0}}};
static const OpcOpInfo kOp = {.name = "scaled_relu",
                              .summary = "Scales the positive elements, and zeroes the others.",
                              .inputs = kInputs,
                              .num_inputs = 1,
                              .outputs = kOutputs,
                              .num_outputs = 1,
                              .attrs = kAttrs,
                              .num_attrs = 1,
                              .flags = OPC_OP_ELEMENTWISE};

/* With an OpcDevice in place of NULL, the tensors would lie on that device. */
static const OpcLibraryInfo kLibrary = {sizeof kLibrary, OPC_ABI_NEWEST, NULL};

const OpcLibraryInfo* opc_library_info(void) { return &kLibrary; }
int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }
int32_t opc_op_count(void) { return 1; }
const OpcOpInfo* opc_op_info(int32_t op) { return op == 0 ? &kOp : NULL; }

/* ---- Phase 1: validate the call and infer the output ---- */

static _Thread_local const char* last_error = "";
const char* opc_last_error(void) { return last_error; }

static OpcStatus fail(OpcStatus status, const char* why) {
  last_error = why;
  return status;
}

static int is_float32(const OpcTensor* t) {
  return t->dtype.code == OPC_FLOAT && t->dtype.bits == 32;
}

OpcStatus opc_plan2(const OpcCall* call, const OpcContext* given, uint64_t* workspace_size,
                    OpcExecutor** executor) {
  if (!call || !workspace_size || !executor) return fail(OPC_ERR_NULL, "a pointer is NULL");
  OpcContext context; /* it has the stream, the formats and the lengths of lists */
  const OpcStatus status = opc_read_struct(&context, sizeof context, given);
  if (status) return fail(status, "the context has no size, or is newer than this library");
  if (call->num_inputs != 1 || call->num_outputs != 1 || call->num_attrs != 1) {
    return fail(OPC_ERR_INVALID, "expected one input, one output and one attribute");
  }
  const OpcTensor* x = call->inputs[0];
  OpcTensor* y = call->outputs[0];
  if (!x || !y) return fail(OPC_ERR_NULL, "a tensor is NULL");
  if (x->ndim < 0 || x->ndim > OPC_MAX_RANK) return fail(OPC_ERR_INVALID, "the rank is above 8");
  const size_t shape_bytes = x->ndim * sizeof(int64_t);
  if (y->ndim == OPC_INFER) {
    y->ndim = x->ndim;
    y->dtype = x->dtype;
    if (x->ndim) memcpy(y->shape, x->shape, shape_bytes);
  }
  if (!is_float32(x) || !is_float32(y)) return fail(OPC_ERR_INVALID, "expected float32");
  if (y->ndim != x->ndim || (x->ndim && memcmp(x->shape, y->shape, shape_bytes))) {
    return fail(OPC_ERR_INVALID, "x and y differ in shape");
  }
  *workspace_size = 0;
  *executor = NULL; /* nothing to keep, since opc_run2() is given the call again */
  return OPC_OK;
}

void opc_release(OpcExecutor* executor) { (void)executor; }

/* ---- Phase 2: compute ---- */

/* The i-th element in row-major order, wherever the strides put it. */
static float* element(const OpcTensor* t, int64_t i) {
  float* first = (float*)((char*)t->data + t->byte_offset);
  if (!t->strides) return first + i;
  for (int axis = t->ndim - 1; axis >= 0; --axis) {
    first += i % t->shape[axis] * t->strides[axis];
    i /= t->shape[axis];
  }
  return first;
}

OpcStatus opc_run2(const OpcExecutor* executor, const OpcCall* call, const OpcContext* context,
                   void* workspace, uint64_t workspace_size) {
  (void)executor, (void)context, (void)workspace, (void)workspace_size;
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  const float scale = (float)call->attrs[0].as.f;
  int64_t count = 1;
  for (int axis = 0; axis < x->ndim; ++axis) count *= x->shape[axis];
  for (int64_t i = 0; i < count; ++i) {
    const float value = *element(x, i);
    *element(y, i) = value <= 0 ? 0 : scale * value;
  }
  return OPC_OK;
}

/* ---- For callers of version 1 ---- */

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  return opc_plan2(call, NULL, workspace_size, executor);
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  return opc_run2(executor, call, NULL, workspace, workspace_size);
}
