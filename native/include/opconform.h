/* The opconform C ABI, version 2.
 *
 * A library that exports the functions below gets Python bindings, conformance runs and
 * documentation pages. A call has two phases: opc_plan() validates it, infers output shapes, tiles
 * the work and sizes the workspace; opc_run() executes it.
 *
 * Version 2 only adds to version 1, and has its own part below. A library that needs none of it
 * leaves that part out.
 *
 * Every function may be called from any thread, and none lets a C++ exception out. Text is UTF-8.
 */
#ifndef OPCONFORM_H
#define OPCONFORM_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32)
#define OPC_API __declspec(dllexport)
#else
#define OPC_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define OPC_ABI_VERSION 1 /* the version that every library has, and the oldest callers ask for */
#define OPC_ABI_NEWEST 2  /* that of this header; see OpcLibraryInfo */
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
  OPC_COMPLEX = 5, /* the real part, then the imaginary; `bits` counts both */
  OPC_BOOL = 6,
  OPC_FLOAT8_E4M3FN = 10,
  OPC_FLOAT8_E4M3FNUZ = 11,
  OPC_FLOAT8_E5M2 = 12,
  OPC_FLOAT8_E5M2FNUZ = 13,
  OPC_FLOAT8_E8M0 = 14,
  OPC_FLOAT4_E2M1 = 17
};

typedef struct OpcDType {
  uint8_t code;
  uint8_t bits;   /* 8 for bool */
  uint16_t lanes; /* always 1 */
} OpcDType;

#define OPC_DEVICE_CPU 1
#define OPC_INFER (-1)

/* Element i lies at (char*)data + byte_offset + sum(i[k] * strides[k]) * dtype.bits / 8.
 *
 * Elements of 4 bits (version 2) are dense and row-major, with NULL strides. They go two to a byte,
 * the first in the low half. After an odd count the spare half is zero in an input, and may get any
 * value in an output.
 */
typedef struct OpcTensor {
  void* data;          /* aligned to one element; may be NULL when the tensor is empty */
  int32_t device_type; /* OPC_DEVICE_CPU, or that of the library's OpcDevice */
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
  OPC_TENSOR_OPTIONAL = 1,   /* an input that may be NULL; in version 2, an output too */
  OPC_TENSOR_LIST = 2,       /* stands for any number of tensors; see OpcCall */
  OPC_TENSOR_CONST = 4,      /* an input whose values opc_plan() reads, such as a list of axes */
  OPC_TENSOR_OWN_LENGTH = 8, /* version 2: a list that may be longer or shorter than the others */
  OPC_TENSOR_BLOCKED = 16    /* version 2: a tensor that may have a blocked format */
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

/* ---- Version 2 ----
 *
 * A library has it if it exports the three functions at the end. It then needs opc_plan() and
 * opc_run() only for callers of version 1.
 *
 * Each structure here starts with its own size, and later versions add fields at its end. Zero in
 * such a field always means "as before". So fill a structure with zeros, set struct_size to its
 * sizeof, and read one from the other side with opc_read_struct().
 */

/* OpcLayout.format, numbered as CANN's aclFormat */
enum {
  /* These only name the axes of `shape`. */
  OPC_FORMAT_ND = 2,
  OPC_FORMAT_NCHW = 0,
  OPC_FORMAT_NHWC = 1,
  OPC_FORMAT_HWCN = 16,
  OPC_FORMAT_NDHWC = 27,
  OPC_FORMAT_NCDHW = 30,
  /* These are blocked. Beside each: `shape`, then `storage_shape`. */
  OPC_FORMAT_NC1HWC0 = 3,    /* N C H W; N C1 H W C0 */
  OPC_FORMAT_NDC1HWC0 = 32,  /* N C D H W; N D C1 H W C0 */
  OPC_FORMAT_FRACTAL_Z = 4,  /* N C H W; C1*H*W N1 N0 C0 */
  OPC_FORMAT_FRACTAL_NZ = 29 /* ... M N; ... N1 M1 M0 N0 */
};

/* How a tensor is stored. A blocked one keeps its logical `shape`, has NULL strides, and is dense
 * in `storage_shape`. Its padding is zero in an input, and must be written as zero in an output.
 */
typedef struct OpcLayout {
  uint32_t struct_size;
  int32_t format;
  int64_t storage_ndim; /* 0 unless the format is blocked */
  const int64_t* storage_shape;
} OpcLayout;

/* All that version 2 adds to a call. Each pointer may be NULL, and so may one to the whole. */
typedef struct OpcContext {
  uint32_t struct_size;
  int32_t device_type; /* where to run; 0 means OPC_DEVICE_CPU */
  int64_t device_id;
  void* stream; /* opc_run2() may return once its work is queued here; NULL makes it wait */
  /* For each tensor of the description, how many entries of the call it has: 1 unless it is a
   * list. A list drops out of the interleaving when it ends, so a[], b[], c with the lengths 3, 1,
   * 1 arrive as a0, b0, a1, a2, c. NULL means that the lists have one length. */
  const int32_t* input_lengths;
  const int32_t* output_lengths;
  /* One for each entry of the call. NULL, as a whole or as an entry, means OPC_FORMAT_ND. */
  const OpcLayout* const* input_layouts;
  const OpcLayout* const* output_layouts;
} OpcContext;

/* The memory and the streams of a library whose kernels do not run on the caller's memory. Its
 * tensors and its workspace lie on the device, but OPC_TENSOR_CONST inputs stay on the CPU.
 */
typedef struct OpcDevice {
  uint32_t struct_size;
  int32_t device_type; /* as in DLPack: 2 is CUDA, 10 ROCm, and 12 any other */
  int32_t (*count)(void);
  OpcStatus (*allocate)(int64_t device_id, uint64_t size, void** memory); /* aligned to 64 bytes */
  void (*deallocate)(int64_t device_id, void* memory);
  /* Both return when the copy is made. */
  OpcStatus (*upload)(int64_t device_id, void* to, const void* from, uint64_t size);
  OpcStatus (*download)(int64_t device_id, void* to, const void* from, uint64_t size);
  OpcStatus (*create_stream)(int64_t device_id, void** stream);
  void (*destroy_stream)(int64_t device_id, void* stream);
  /* Waits for the stream's work, and returns the first error of that work. */
  OpcStatus (*synchronize)(int64_t device_id, void* stream);
} OpcDevice;

typedef struct OpcLibraryInfo {
  uint32_t struct_size;
  int32_t abi_version;     /* OPC_ABI_NEWEST */
  const OpcDevice* device; /* NULL if the kernels run on the caller's memory */
} OpcLibraryInfo;

/* Copies a structure that may come from an older or a newer header. What it lacks becomes zero.
 * Returns OPC_ERR_NO_KERNEL if it sets a field that `mine` has no room for.
 */
static inline OpcStatus opc_read_struct(void* mine, size_t size, const void* theirs) {
  const unsigned char* from = (const unsigned char*)theirs;
  const size_t given = theirs ? *(const uint32_t*)theirs : 0;
  size_t i;
  for (i = 0; i < size; ++i) ((unsigned char*)mine)[i] = i < given ? from[i] : 0;
  for (; i < given; ++i) {
    if (from[i]) return OPC_ERR_NO_KERNEL;
  }
  return theirs && given < sizeof(uint32_t) ? OPC_ERR_INVALID : OPC_OK;
}

/* Whether a format rearranges the elements. One that this header does not know may. */
static inline int opc_is_blocked(int32_t format) {
  return format != OPC_FORMAT_ND && format != OPC_FORMAT_NCHW && format != OPC_FORMAT_NHWC &&
         format != OPC_FORMAT_HWCN && format != OPC_FORMAT_NDHWC && format != OPC_FORMAT_NCDHW;
}

/* Static data. A caller ignores the fields that it does not know, here and in OpcDevice. */
OPC_API const OpcLibraryInfo* opc_library_info(void);

/* As opc_plan(). An output that is OPC_TENSOR_OPTIONAL may be NULL, and is then not computed. */
OPC_API OpcStatus opc_plan2(const OpcCall* call, const OpcContext* context,
                            uint64_t* workspace_size, OpcExecutor** executor);

/* As opc_run(). `context` equals the planned one, except that the stream may differ. The call and
 * the context may go when this returns. The executor and all memory stay until the work is done.
 */
OPC_API OpcStatus opc_run2(const OpcExecutor* executor, const OpcCall* call,
                           const OpcContext* context, void* workspace, uint64_t workspace_size);

#ifdef __cplusplus
}
#endif

#endif /* OPCONFORM_H */
