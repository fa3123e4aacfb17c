/* A library of version 2 alone, on dense tensors. Its macros:
 *
 *   DEVICE    it has memory of its own, at addresses that the host cannot use
 *   SHORTER   it was built when OpcContext ended at the stream
 *   LONGER    it was built when OpcContext and OpcLibraryInfo had one field more
 *   FAULTY    cast swaps the halves of a byte, abs spoils the padding, and parts overruns
 *   TRAPS     its stream reports an error
 */
#include <math.h>
#include <opconform.h>
#include <stdlib.h>
#include <string.h>

#ifndef FAULTY
#define FAULTY 0
#endif
#define ALL(a) a, (int32_t)(sizeof(a) / sizeof(*(a)))
#define OWN_LIST (OPC_TENSOR_LIST | OPC_TENSOR_OWN_LENGTH)

static const OpcTensorInfo kX[] = {{"x", "", 0, NULL}}, kY[] = {{"y", "", 0, NULL}};
static const OpcTensorInfo kBlockedX[] = {{"x", "", OPC_TENSOR_BLOCKED, NULL}};
static const OpcTensorInfo kBlockedY[] = {{"y", "", OPC_TENSOR_BLOCKED, NULL}};
static const OpcTensorInfo kParts[] = {{"y", "", 0, NULL},
                                       {"negative", "", OPC_TENSOR_OPTIONAL, NULL},
                                       {"size", "", OPC_TENSOR_OPTIONAL, NULL}};
static const OpcTensorInfo kLists[] = {{"a", "", OWN_LIST, NULL}, {"b", "", OWN_LIST, NULL}};
static const OpcTensorInfo kResults[] = {{"minus_a", "", OWN_LIST, NULL},
                                         {"size_b", "", OWN_LIST, NULL}};
static const OpcTensorInfo kPermuted[] = {{"x", "", 0, NULL}, {"perm", "", OPC_TENSOR_CONST, NULL}};
static const OpcAttrInfo kTarget[] = {{"dst_type", "", OPC_VALUE_DTYPE, {0, 0, {0}}, NULL}};

enum { ABS, CAST, PARTS, TWO_LISTS, TRANSPOSE, COUNT };
static const OpcOpInfo kOps[] = {
    {"abs", "", ALL(kBlockedX), ALL(kBlockedY), NULL, 0, 0, NULL, NULL},
    {"cast", "", ALL(kX), ALL(kY), ALL(kTarget), 0, NULL, NULL},
    {"parts", "", ALL(kX), ALL(kParts), NULL, 0, 0, NULL, NULL},
    {"two_lists", "", ALL(kLists), ALL(kResults), NULL, 0, 0, NULL, NULL},
    {"transpose", "", ALL(kPermuted), ALL(kY), NULL, 0, 0, NULL, NULL}};

static const char* last_error = "";
static OpcStatus fail(OpcStatus status, const char* why) {
  last_error = why;
  return status;
}

int32_t opc_abi_version(void) { return OPC_ABI_VERSION; }
int32_t opc_op_count(void) { return COUNT; }
const OpcOpInfo* opc_op_info(int32_t op) { return &kOps[op]; }
const char* opc_last_error(void) { return last_error; }
void opc_release(OpcExecutor* executor) { (void)executor; }

/* ---- The device ---- */

static int queued, held; /* whether work is waiting, and how many allocations and streams live */
int second_held(void) { return held; }

#ifdef DEVICE
#define DEVICE_TYPE 12
#define TAG ((uintptr_t)1 << 62)
#else
#define DEVICE_TYPE OPC_DEVICE_CPU
#define TAG 0
#endif
static void* real(const void* address) { return (void*)((uintptr_t)address ^ TAG); }

#ifdef DEVICE
static int32_t count(void) { return 2; }
static OpcStatus allocate(int64_t id, uint64_t size, void** memory) {
  *memory = real(aligned_alloc(64, size / 64 * 64 + 64));
  return ++held, OPC_OK;
}
static void deallocate(int64_t id, void* memory) { --held, free(real(memory)); }
static OpcStatus upload(int64_t id, void* to, const void* from, uint64_t size) {
  return memcpy(real(to), from, size), OPC_OK;
}
static OpcStatus download(int64_t id, void* to, const void* from, uint64_t size) {
  if (queued) return fail(OPC_ERR_INTERNAL, "the stream was not awaited");
  return memcpy(to, real(from), size), OPC_OK;
}
static OpcStatus create_stream(int64_t id, void** stream) {
  *stream = (void*)(intptr_t)(id + 1);
  return ++held, OPC_OK;
}
static void destroy_stream(int64_t id, void* stream) { --held; }
static OpcStatus synchronize(int64_t id, void* stream) {
  queued = 0;
#ifdef TRAPS
  return fail(OPC_ERR_INTERNAL, "an illegal address");
#endif
  return OPC_OK;
}
static const OpcDevice kDevice = {sizeof kDevice, DEVICE_TYPE, count,    allocate,
                                  deallocate,     upload,      download, create_stream,
                                  destroy_stream, synchronize};
#define ITS_DEVICE &kDevice
#else
#define ITS_DEVICE NULL
#endif

/* ---- Structures of other sizes ---- */

typedef struct {
  OpcContext known;
  int64_t later;
} Context;

#if defined(SHORTER)
#define CONTEXT_SIZE offsetof(OpcContext, input_lengths)
#define INFO_SIZE offsetof(OpcLibraryInfo, device)
#elif defined(LONGER)
#define CONTEXT_SIZE sizeof(Context)
#define INFO_SIZE (sizeof(OpcLibraryInfo) + sizeof(int64_t))
#else
#define CONTEXT_SIZE sizeof(OpcContext)
#define INFO_SIZE sizeof(OpcLibraryInfo)
#endif

const OpcLibraryInfo* opc_library_info(void) {
  static struct {
    OpcLibraryInfo known;
    int64_t later;
  } info = {{INFO_SIZE, OPC_ABI_NEWEST, ITS_DEVICE}, -1};
#ifdef SHORTER
  info.known.device = (const OpcDevice*)8; /* past its end, and so not to be read */
#endif
  return &info.known;
}

static OpcStatus read_context(Context* context, const OpcContext* given) {
  memset(context, 0, sizeof *context);
  const OpcStatus status = opc_read_struct(context, CONTEXT_SIZE, given);
  if (context->later) return fail(OPC_ERR_INTERNAL, "a field that the caller lacks is set");
  return status ? fail(status, "the context is newer than this library") : OPC_OK;
}

/* ---- The operators ---- */

static int is(const OpcTensor* t, int code, int bits) {
  return t->dtype.code == code && t->dtype.bits == bits;
}

static int64_t product(const int64_t* sizes, int64_t count) {
  return count ? sizes[0] * product(sizes + 1, count - 1) : 1;
}

static int64_t size_of(const OpcTensor* t) { return product(t->shape, t->ndim); }
static void* data_of(const OpcTensor* t) { return (char*)real(t->data) + t->byte_offset; }

static int is_dense(const OpcTensor* t) {
  for (int axis = 0; t && t->strides && size_of(t) && axis < t->ndim; ++axis) {
    const int64_t dense = product(t->shape + axis + 1, t->ndim - axis - 1);
    if (t->shape[axis] > 1 && t->strides[axis] != dense) return 0;
  }
  return 1;
}

OpcStatus opc_plan2(const OpcCall* call, const OpcContext* given, uint64_t* workspace_size,
                    OpcExecutor** executor) {
  Context context;
  const OpcStatus status = read_context(&context, given);
  if (status) return status;
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  if (x->device_type != DEVICE_TYPE || x->device_id != context.known.device_id) {
    return fail(OPC_ERR_INVALID, "x is on another device");
  }
  if (call->op == TRANSPOSE) { /* it reads the permutation here, and takes only one */
    const OpcTensor* perm = call->inputs[1];
    if (perm->device_type != OPC_DEVICE_CPU) return fail(OPC_ERR_INVALID, "perm is on the device");
    if (x->ndim != 1 || *((char*)perm->data + perm->byte_offset) != 0) {
      return fail(OPC_ERR_NO_KERNEL, "only vectors");
    }
  }
  if (call->op == CAST ? !is(x, OPC_INT, 4) || !is(y, OPC_INT, 8) : !is(x, OPC_FLOAT, 32)) {
    return fail(OPC_ERR_NO_KERNEL, "another dtype");
  }
  for (int slot = 0; slot < call->num_inputs + call->num_outputs; ++slot) {
    const int output = slot - call->num_inputs;
    if (!is_dense(output < 0 ? call->inputs[slot] : call->outputs[output])) {
      return fail(OPC_ERR_NO_KERNEL, "a view");
    }
  }
  *workspace_size = call->op == TRANSPOSE ? 4 * size_of(x) : 0;
  *executor = NULL;
  return OPC_OK;
}

static void map(const OpcTensor* x, const OpcTensor* y, int64_t count, int negate) {
  const float* from = data_of(x);
  float* to = data_of(y);
  for (int64_t i = 0; i < count; ++i) to[i] = negate ? -from[i] : fabsf(from[i]);
}

static void run_lists(const OpcCall* call, const int32_t* lengths) {
  int slot = 0;
  for (int turn = 0; slot < call->num_inputs; ++turn) {
    for (int list = 0; list < 2; ++list) {
      if (lengths && turn >= lengths[list]) continue;
      map(call->inputs[slot], call->outputs[slot], size_of(call->inputs[slot]), list == 0);
      ++slot;
    }
  }
}

OpcStatus opc_run2(const OpcExecutor* executor, const OpcCall* call, const OpcContext* given,
                   void* workspace, uint64_t workspace_size) {
  Context context;
  read_context(&context, given);
  if (TAG && context.known.stream != (void*)(intptr_t)(context.known.device_id + 1)) {
    return fail(OPC_ERR_INVALID, "not a stream of this device");
  }
  queued = 1;
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  int64_t count = size_of(x);
  if (!count && call->op != TWO_LISTS) return OPC_OK;
  if (call->op == ABS) {
    const OpcLayout* layout = context.known.input_layouts ? context.known.input_layouts[0] : NULL;
    if (layout && opc_is_blocked(layout->format)) {
      count = product(layout->storage_shape, layout->storage_ndim);
    }
    map(x, y, count - FAULTY, 0);
  } else if (call->op == CAST) {
    for (int64_t i = 0; i < count; ++i) {
      const int half = ((uint8_t*)data_of(x))[i / 2] >> (i + FAULTY) % 2 * 4 & 0xF;
      ((int8_t*)data_of(y))[i] = half < 8 ? half : half - 16;
    }
  } else if (call->op == PARTS) {
    map(x, y, count + FAULTY, 1);
    for (int64_t i = 0; call->outputs[1] && i < count; ++i) {
      ((uint8_t*)data_of(call->outputs[1]))[i] = signbit(((float*)data_of(x))[i]) != 0;
    }
    if (call->outputs[2]) map(x, call->outputs[2], count, 0);
  } else if (call->op == TWO_LISTS) {
    run_lists(call, context.known.input_lengths);
  } else {
    memcpy(data_of(y), memcpy(real(workspace), data_of(x), 4 * count), 4 * count);
  }
  return OPC_OK;
}
