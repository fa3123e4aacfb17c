/* A program that calls the bundled library. It compiles against the header of either version. */
#include <opconform.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                 \
  if (!(condition)) {                                                    \
    printf("line %d: %s: %s\n", __LINE__, #condition, opc_last_error()); \
    exit(1);                                                             \
  }

static int32_t find(const char* name) {
  int32_t op = opc_op_count();
  while (op-- && strcmp(opc_op_info(op)->name, name)) continue;
  CHECK(op >= 0);
  return op;
}

static int64_t length[] = {3};
static float values[] = {1, -2, 7.5f}, results[3];
static OpcTensor x = {values, OPC_DEVICE_CPU, 0, 1, {OPC_FLOAT, 32, 1}, length, NULL, 0};
static OpcTensor y = {results, OPC_DEVICE_CPU, 0, 1, {OPC_FLOAT, 32, 1}, length, NULL, 0};
static const OpcTensor* inputs[] = {&x};
static OpcTensor* outputs[] = {&y};
static OpcCall call = {0, 1, 1, 0, inputs, outputs, NULL};

static void first_version(void) {
  uint64_t size;
  OpcExecutor* executor;
  CHECK(opc_abi_version() == OPC_ABI_VERSION);
  CHECK(opc_plan(&call, &size, &executor) == OPC_OK && size == 0);
  CHECK(opc_run(executor, &call, NULL, 0) == OPC_OK);
  CHECK(results[0] == -1 && results[1] == 2 && results[2] == -7.5f);
  opc_release(executor);
}

#ifdef OPC_ABI_NEWEST
static OpcStatus attempt(const void* context) {
  static _Alignas(64) char workspace[256];
  uint64_t size;
  OpcExecutor* executor;
  memset(results, 0, sizeof results);
  OpcStatus status = opc_plan2(&call, context, &size, &executor);
  if (!status) status = opc_run2(executor, &call, context, workspace, sizeof workspace);
  opc_release(executor);
  return status;
}

static void structures_of_other_sizes(void) {
  struct {
    OpcContext known;
    int64_t later;
  } longer = {{sizeof longer}, 0};
  CHECK(attempt(NULL) == OPC_OK && results[1] == 2);
  CHECK(attempt(&longer) == OPC_OK && results[1] == 2);
  longer.later = 1;
  CHECK(attempt(&longer) == OPC_ERR_NO_KERNEL);

  OpcContext shorter;
  memset(&shorter, 0xFF, sizeof shorter); /* what lies past its end is not read */
  memset(&shorter, 0, offsetof(OpcContext, stream));
  CHECK(attempt(&shorter) == OPC_ERR_INVALID && strstr(opc_last_error(), "struct_size"));
  shorter.struct_size = offsetof(OpcContext, stream);
  CHECK(attempt(&shorter) == OPC_OK && results[1] == 2);
}

static void contexts(void) {
  OpcLayout layout = {sizeof layout, OPC_FORMAT_NHWC, 0, NULL};
  const OpcLayout* layouts[] = {&layout};
  int32_t lengths[] = {1};
  OpcContext context = {sizeof context, OPC_DEVICE_CPU, 0, NULL, lengths, lengths, layouts, NULL};
  CHECK(attempt(&context) == OPC_OK && results[1] == 2);
  layout.format = OPC_FORMAT_FRACTAL_NZ;
  CHECK(attempt(&context) == OPC_ERR_NO_KERNEL);
  context.input_layouts = NULL, lengths[0] = 2;
  CHECK(attempt(&context) == OPC_ERR_INVALID && strstr(opc_last_error(), "x has length 2"));
  lengths[0] = 1, context.stream = &context;
  CHECK(attempt(&context) == OPC_ERR_INVALID && strstr(opc_last_error(), "stream"));
  context.stream = NULL, context.device_type = 2;
  CHECK(attempt(&context) == OPC_ERR_INVALID && strstr(opc_last_error(), "device type 2"));
}

static void newer_dtypes(void) {
  y.dtype = x.dtype = (OpcDType){OPC_COMPLEX, 32, 1};
  CHECK(attempt(NULL) == OPC_ERR_NO_KERNEL);
  y.dtype = x.dtype = (OpcDType){OPC_INT, 4, 1};
  CHECK(attempt(NULL) == OPC_ERR_NO_KERNEL);

  const OpcValue target = {.type = OPC_VALUE_DTYPE, .as.dtype = y.dtype};
  x.dtype = (OpcDType){OPC_FLOAT, 32, 1};
  call.op = find("cast"), call.num_attrs = 1, call.attrs = &target;
  CHECK(attempt(NULL) == OPC_OK && !memcmp(results, "\xE1\x07\0", 3));
  y.strides = (int64_t[]){2};
  CHECK(attempt(NULL) == OPC_ERR_INVALID && strstr(opc_last_error(), "must be dense"));
}
#endif

int main(void) {
  call.op = find("neg");
  first_version();
  printf("version 1");
#ifdef OPC_ABI_NEWEST
  CHECK(opc_library_info()->abi_version == 2 && !opc_library_info()->device);
  structures_of_other_sizes();
  contexts();
  newer_dtypes();
  printf(" and 2");
#endif
  return 0;
}
