/* The opconform C ABI, version 1.
 *
 * A library that exports the functions below gets Python bindings, conformance runs and
 * documentation pages. A call has two phases: opc_plan() validates it, infers output shapes, tiles
 * the work and sizes the workspace; opc_run() executes it.
 *
 * Every function may be called from any thread, and none lets a C++ exception out. Text is UTF-8.
 */
#ifndef OPCONFORM_H
#define OPCONFORM_H

#include <stdint.h>

#if defined(_WIN32)
#define OPC_API __declspec(dllexport)
#else
#define OPC_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define OPC_ABI_VERSION 1
#define OPC_MAX_RANK 8

/* ---- Status codes, numbered as in CANN's aclnn ---- */

typedef int32_t OpcStatus;
enum {
  OPC_OK = 0,
  OPC_ERR_NULL = 161001,     /* a required pointer is NULL */
  OPC_ERR_INVALID = 161002,  /* a dtype, shape, rank or value that the contract refuses */
  OPC_ERR_INTERNAL = 561000, /* anything else, such as running out of memory */
  OPC_ERR_NO_KERNEL = 561003 /* a valid call that this library has no kernel for: "unsupported" */
};

/* ---- Tensors, laid out like DLPack's DLTensor ---- */

/* OpcDType.code, numbered as in DLPack */
enum {
  OPC_INT = 0,
  OPC_UINT = 1,
  OPC_FLOAT = 2,
  OPC_BFLOAT = 4,
  OPC_BOOL = 6,
  OPC_FLOAT8_E4M3FN = 10,
  OPC_FLOAT8_E5M2 = 12
};

typedef struct OpcDType {
  uint8_t code;
  uint8_t bits;   /* 8 for bool */
  uint16_t lanes; /* always 1 */
} OpcDType;

#define OPC_DEVICE_CPU 1
#define OPC_INFER (-1)

/* Element i lies at (char*)data + byte_offset + sum(i[k] * strides[k]) * dtype.bits / 8. */
typedef struct OpcTensor {
  void* data;          /* aligned to one element; may be NULL when the tensor is empty */
  int32_t device_type; /* OPC_DEVICE_CPU */
  int32_t device_id;
  int32_t ndim; /* 0 to OPC_MAX_RANK, or OPC_INFER in an output given to opc_plan() */
  OpcDType dtype;
  int64_t* shape;
  int64_t* strides; /* in elements, of any sign; NULL means dense and row-major */
  uint64_t byte_offset;
} OpcTensor;

/* ---- Attributes ---- */

/* OpcValue.type */
enum {
  OPC_VALUE_NONE = 0, /* in a description: the attribute has no default */
  OPC_VALUE_INT = 1,
  OPC_VALUE_FLOAT = 2,
  OPC_VALUE_BOOL = 3, /* as.i is 0 or 1 */
  OPC_VALUE_STRING = 4,
  OPC_VALUE_DTYPE = 5,
  OPC_VALUE_INTS = 6,
  OPC_VALUE_FLOATS = 7
};

typedef struct OpcValue {
  int32_t type;
  int32_t count; /* the length of as.ints or as.floats */
  union {
    int64_t i;
    double f;
    const char* s;
    OpcDType dtype;
    const int64_t* ints;
    const double* floats;
  } as;
} OpcValue;

/* ---- Descriptions: static data that lives as long as the library is loaded ---- */

/* OpcTensorInfo.flags */
enum {
  OPC_TENSOR_OPTIONAL = 1, /* an input that may be NULL */
  OPC_TENSOR_LIST = 2,     /* stands for any number of tensors; see OpcCall */
  OPC_TENSOR_CONST = 4     /* an input whose values opc_plan() reads, such as a list of axes */
};

typedef struct OpcTensorInfo {
  const char* name;
  const char* description;
  uint32_t flags;
  const char* updates; /* for an output: the input that it is the new state of, else NULL */
} OpcTensorInfo;

typedef struct OpcAttrInfo {
  const char* name;
  const char* description;
  int32_t type;           /* an OPC_VALUE_ constant */
  OpcValue default_value; /* of type OPC_VALUE_NONE when the attribute is required */
  const char* choices;    /* for a string: the allowed values, separated by commas; or NULL */
} OpcAttrInfo;

/* OpcOpInfo.flags */
enum {
  OPC_OP_ELEMENTWISE = 1 /* an output may be the very same view as an input */
};

typedef struct OpcOpInfo {
  const char* name;    /* a prefix such as _contrib_ picks the Python namespace */
  const char* summary; /* one sentence; more paragraphs may follow */
  const OpcTensorInfo* inputs;
  int32_t num_inputs;
  const OpcTensorInfo* outputs;
  int32_t num_outputs;
  const OpcAttrInfo* attrs;
  int32_t num_attrs;
  uint32_t flags;
  const char* count_attr; /* the integer attribute that holds the length of the lists, or NULL */
  const char* contract;   /* the reference operator that this implements; NULL means `name` */
} OpcOpInfo;

/* ---- Calls ---- */

/* Tensors and attributes come in the order of the description.
 *
 * The lists of one operator stand next to each other in its description, have one length, and are
 * interleaved: inputs a[], b[], c with a length of 2 arrive as a0, b0, a1, b1, c. Outputs likewise.
 *
 * Every attribute is passed, with its declared type: copy default_value for one you leave alone.
 *
 * An output may be the very same view as the input that it `updates`, or as any input of an
 * OPC_OP_ELEMENTWISE operator. It must not overlap an input in any other way, or itself.
 */
typedef struct OpcCall {
  int32_t op; /* the operator's index */
  int32_t num_inputs;
  int32_t num_outputs;
  int32_t num_attrs;
  const OpcTensor* const* inputs; /* an entry is NULL for an absent optional input */
  OpcTensor* const* outputs;
  const OpcValue* attrs;
} OpcCall;

/* Whatever the library wants to keep between the phases. It may be NULL. */
typedef struct OpcExecutor OpcExecutor;

/* Returns OPC_ABI_VERSION. */
OPC_API int32_t opc_abi_version(void);

OPC_API int32_t opc_op_count(void);

/* Returns NULL unless 0 <= op < opc_op_count(). */
OPC_API const OpcOpInfo* opc_op_info(int32_t op);

/* Validates and plans a call. It reads no tensor data but that of OPC_TENSOR_CONST inputs, so the
 * other `data` pointers may still be NULL.
 *
 * An output whose ndim is OPC_INFER must have NULL strides and room for OPC_MAX_RANK values in
 * `shape`; the library fills in its ndim, shape and dtype. Any other output is checked.
 */
OPC_API OpcStatus opc_plan(const OpcCall* call, uint64_t* workspace_size, OpcExecutor** executor);

/* Executes a plan, and returns when the outputs are written. `call` equals the planned call, with
 * inferred outputs filled in, except that `data` and `byte_offset` may differ. A plan may run any
 * number of times, and on several threads at once if each has its own workspace.
 *
 * The workspace is aligned to 64 bytes, holds arbitrary bytes, and may be NULL if its size is 0.
 */
OPC_API OpcStatus opc_run(const OpcExecutor* executor, const OpcCall* call, void* workspace,
                          uint64_t workspace_size);

/* Frees an executor. NULL is accepted. */
OPC_API void opc_release(OpcExecutor* executor);

/* Why this thread's last failed call failed. Never NULL; valid until the thread's next call. */
OPC_API const char* opc_last_error(void);

/* Optional: one line for reports on how the library runs here, such as "avx2, 8 threads". */
OPC_API const char* opc_runtime_info(void);

#ifdef __cplusplus
}
#endif

#endif /* OPCONFORM_H */
