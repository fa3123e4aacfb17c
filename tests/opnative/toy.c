/* A small library for the tests of the bindings. Its operators work on float64 vectors. */
#include <opconform.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION OPC_ABI_VERSION
#endif
#define COUNT(a) ((int32_t)(sizeof(a) / sizeof(*(a))))
#define ALL(a) a, COUNT(a)
#define REAL(v) OPC_VALUE_FLOAT, {OPC_VALUE_FLOAT, 0, {.f = v}}, NULL

static const OpcTensorInfo X[] = {{"x", "The input.", 0, NULL}};
static const OpcTensorInfo Y[] = {{"y", "The result.", 0, NULL}};
static const OpcTensorInfo TWO[] = {{"low", "x - 1.", 0, NULL}, {"high", "x + 1.", 0, NULL}};
static const OpcTensorInfo BIASED[] = {{"x", "The input.", 0, NULL},
                                       {"bias", "Added if given.", OPC_TENSOR_OPTIONAL, NULL}};
static const OpcTensorInfo MANY[] = {{"data", "The terms.", OPC_TENSOR_LIST, NULL}};
static const OpcTensorInfo PICK[] = {{"x", "The input.", 0, NULL},
                                     {"count", "How many to keep.", OPC_TENSOR_CONST, NULL}};
static const OpcTensorInfo STATE[] = {{"x", "The input.", 0, NULL}, {"total", "A sum.", 0, NULL}};
static const OpcTensorInfo NEW_STATE[] = {{"new_total", "total + x.", 0, "total"}};
static const OpcTensorInfo ODD[] = {{"self", "\"\"\"\nraise SystemExit\n\"\"\" \\", 0, NULL}};

static const int64_t PAIR[] = {1, 2};
static const OpcAttrInfo FACTOR[] = {{"factor", "The multiplier.", REAL(2.0)}};
static const OpcAttrInfo NUM_ARGS[] = {{"num_args", "", OPC_VALUE_INT, {0, 0, {0}}, NULL}};
static const OpcAttrInfo ODD_ATTRS[] = {{"lambda", "", REAL(1.0)},
                                        {"out", "", REAL(0.0)},
                                        {"x=exit()", "", REAL(0.0)},
                                        {"name", "", REAL(0.0)}};
static const OpcAttrInfo EVERY[] = {
    {"i", "An integer.", OPC_VALUE_INT, {0, 0, {0}}, NULL},
    {"f", "A float.", REAL(0.5)},
    {"b", "A flag.", OPC_VALUE_BOOL, {OPC_VALUE_BOOL, 0, {.i = 1}}, NULL},
    {"s", "A word.", OPC_VALUE_STRING, {OPC_VALUE_STRING, 0, {.s = "sum"}}, "sum,mean"},
    {"dtype", "A type.", OPC_VALUE_DTYPE, {OPC_VALUE_DTYPE, 0, {.dtype = {OPC_FLOAT, 32, 1}}}, 0},
    {"ints", "Integers.", OPC_VALUE_INTS, {OPC_VALUE_INTS, 2, {.ints = PAIR}}, NULL},
    {"floats", "Floats.", OPC_VALUE_FLOATS, {OPC_VALUE_FLOATS, 0, {0}}, NULL}};

enum { FLIP, ECHO, SPREAD, TOTAL, HEAD, ACCUMULATE, AWKWARD, NP_SPREAD, SCALE /* and the rest */ };
#define SCALING(name) \
  {name, "Multiplies by a factor.", ALL(BIASED), ALL(Y), ALL(FACTOR), OPC_OP_ELEMENTWISE, 0, 0}

static const OpcOpInfo OPS[] = {
    {"flip", "Reverses a vector.", ALL(X), ALL(Y), NULL, 0, 0, NULL, NULL},
    {"echo", "Fails, quoting its call.", ALL(X), ALL(Y), ALL(EVERY), 0, NULL, NULL},
    {"spread", "Has two outputs.", ALL(X), ALL(TWO), NULL, 0, 0, NULL, NULL},
    {"total", "Sums vectors.", ALL(MANY), ALL(Y), ALL(NUM_ARGS), 0, "num_args", NULL},
    {"head", "Keeps the first elements.", ALL(PICK), ALL(Y), NULL, 0, 0, NULL, NULL},
    {"accumulate", "Adds to a state.", ALL(STATE), ALL(NEW_STATE), NULL, 0, 0, NULL, NULL},
    {"class", "'''\"\"\"\nimport os\xff", ALL(ODD), ALL(Y), ALL(ODD_ATTRS), 0, NULL, NULL},
    {"_np_spread", "Has two outputs.", ALL(X), ALL(TWO), NULL, 0, 0, NULL, NULL},
    SCALING("scale"),
    SCALING("Scale"),
    SCALING("_hidden"),
    SCALING("_contrib_scale"),
    SCALING("_linalg_scale"),
    SCALING("_sparse_scale"),
    SCALING("_image_scale"),
    SCALING("_random_scale"),
    SCALING("_random_scale_like"),
    SCALING("_np_scale"),
    SCALING("_npx_scale"),
    SCALING("_npi_scale"),
#ifdef EXTRA
    SCALING(EXTRA),
#endif
};

/* The factor is kept from the plan, so that a stale plan gives a wrong result. */
struct OpcExecutor {
  double factor;
};

static _Thread_local char message[512];
static _Atomic int plans, live;
OPC_API int toy_plans(void) { return plans; }
OPC_API int toy_live(void) { return live; }

static OpcStatus fail(OpcStatus status, const char* why) {
  snprintf(message, sizeof message, "%s", why);
  return status;
}

static double* at(const OpcTensor* t, int64_t i) {
  return (double*)((char*)t->data + t->byte_offset) + i * (t->strides ? t->strides[0] : 1);
}

static OpcStatus echo(const OpcCall* call) {
  const OpcValue* a = call->attrs;
  const OpcTensor* x = call->inputs[0];
  snprintf(message, sizeof message,
           "ndim=%d type=%d/%d offset=%d i=%lld f=%g b=%d s=%s dtype=%d/%d ints=%d:%d floats=%d:%g",
           x->ndim, x->dtype.code, x->dtype.bits, (int)x->byte_offset, (long long)a[0].as.i,
           a[1].as.f, (int)a[2].as.i, a[3].as.s, a[4].as.dtype.code, a[4].as.dtype.bits, a[5].count,
           a[5].count ? (int)a[5].as.ints[a[5].count - 1] : 0, a[6].count,
           a[6].count ? a[6].as.floats[a[6].count - 1] : 0);
  return OPC_ERR_NO_KERNEL;
}

int32_t opc_abi_version(void) { return VERSION; }
int32_t opc_op_count(void) { return COUNT(OPS); }
const OpcOpInfo* opc_op_info(int32_t op) { return op >= 0 && op < COUNT(OPS) ? &OPS[op] : NULL; }

OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor) {
  const OpcTensor* x = call->num_inputs ? call->inputs[0] : NULL;
  if (!x) return fail(OPC_ERR_NULL, "x is NULL");
  if (call->op == ECHO) return echo(call);
  if (x->ndim != 1 || x->dtype.bits != 64 || x->dtype.code != OPC_FLOAT) {
    return fail(OPC_ERR_INVALID, "x must be a float64 vector");
  }
  int64_t n = x->shape[0];
  if (call->op == HEAD) memcpy(&n, at(call->inputs[1], 0), sizeof n);
  for (int i = 0; i < call->num_outputs; ++i) {
    OpcTensor* y = call->outputs[i];
    if (y->ndim == OPC_INFER) y->ndim = 1, y->shape[0] = n, y->dtype = x->dtype;
    if (y->ndim != 1 || y->shape[0] != n) return fail(OPC_ERR_INVALID, "y has the wrong shape");
  }
  *workspace_size = call->op == TOTAL ? sizeof(double) : 0;
  *executor = malloc(sizeof **executor);
  (*executor)->factor = call->op >= SCALE || call->op == AWKWARD ? call->attrs[0].as.f : 1;
  ++plans, ++live;
  return OPC_OK;
}

OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                  uint64_t workspace_size) {
  const OpcTensor *x = call->inputs[0], *y = call->outputs[0];
  if (call->op == TOTAL && (!workspace || (uintptr_t)workspace % 64 || workspace_size < 8)) {
    return fail(OPC_ERR_INVALID, "bad workspace");
  }
  for (int64_t i = 0, n = y->shape[0]; i < n; ++i) {
    double v = *at(x, call->op == FLIP ? n - 1 - i : i) * executor->factor;
    if (v == 666) return fail(OPC_ERR_INTERNAL, "unlucky number");
    if (call->op == SPREAD || call->op == NP_SPREAD) *at(call->outputs[1], i) = v + 1, v -= 1;
    for (int k = 1; k < call->num_inputs && call->op != HEAD; ++k) {
      if (call->inputs[k]) v += *at(call->inputs[k], i);
    }
    if (call->op == AWKWARD) v += call->attrs[1].as.f + call->attrs[2].as.f + call->attrs[3].as.f;
    *at(y, i) = v;
  }
  return OPC_OK;
}

void opc_release(OpcExecutor* executor) {
  if (executor) --live;
  free(executor);
}

#ifndef NO_LAST_ERROR
const char* opc_last_error(void) { return message; }
#endif
