/* Runs your kernel on the cases that `opconform gen-data` wrote, for `opconform compare-data`.
 *
 * Define board_kernel() in a file of your own, and build it with board.c. That is C99, allocates
 * nothing, and needs files from the C library, as semihosting gives them on a bare board.
 *
 *   long board_kernel(const BoardCall* call) {
 *     const BoardTensor *x = &call->inputs[0], *y = &call->outputs[0];
 *     if (!board_is(call, "relu", "float32") || !call->dense) return BOARD_UNSUPPORTED;
 *     relu_f32(x->data, y->data, y->size);
 *     return 0;
 *   }
 *
 * These macros are for the compiler's command line:
 *
 *   BOARD_MEMORY_BYTES  for the tensors of one call and their guards; gen-data's --max-bytes
 *   BOARD_MAX_TENSORS   for the inputs of a call, for its outputs, and for its attributes
 *   BOARD_TEXT_BYTES    for one case's lines of manifest.txt
 *   BOARD_NO_MAIN       your firmware calls board_run() itself
 */
#ifndef OPCONFORM_BOARD_H
#define OPCONFORM_BOARD_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef BOARD_MAX_TENSORS
#define BOARD_MAX_TENSORS 32
#endif
#define BOARD_MAX_RANK 8

/* The call is valid, but you have no kernel for its operator, dtype, layout or attributes. */
#define BOARD_UNSUPPORTED 561003L

typedef struct {
  const char* name;   /* such as "x", or "x[1]" in a list */
  const char* dtype;  /* such as "float32" or "bfloat16"; "none" for an absent input */
  const char* format; /* "ND", or that of a blocked tensor, which lies in its stored form */
  void* data;         /* the element whose indices are all 0; NULL for an absent input */
  size_t size;        /* in elements */
  int dense;          /* whether the elements follow each other, row by row */
  int rank;
  ptrdiff_t shape[BOARD_MAX_RANK];
  ptrdiff_t strides[BOARD_MAX_RANK]; /* in elements; they may be negative, or zero in an input */
} BoardTensor;

typedef struct {
  const char* name;
  const char* text; /* a list has spaces between its items, and a bool is 0 or 1 */
} BoardAttribute;

/* Tensors are in the order that `opconform ops NAME` prints. An output may have an input's data. */
typedef struct {
  const char* id;
  const char* op;
  int dense;    /* all tensors are, and no input of an elementwise operator is broadcast */
  int defaults; /* every attribute has its default */
  int input_count, output_count, attribute_count;
  BoardTensor inputs[BOARD_MAX_TENSORS], outputs[BOARD_MAX_TENSORS];
  BoardAttribute attributes[BOARD_MAX_TENSORS];
} BoardCall;

/* Yours. Returns 0, BOARD_UNSUPPORTED, or an error code of your own, which fails the case. */
long board_kernel(const BoardCall* call);

/* Whether the call is of this operator, and all its tensors have this dtype. NULL is any dtype. */
int board_is(const BoardCall* call, const char* op, const char* dtype);

/* How many elements from `data` the tensor's element i lies, counted row by row. */
ptrdiff_t board_offset(const BoardTensor* tensor, size_t i);

/* An attribute's text, or NULL if the call has none of that name. */
const char* board_text(const BoardCall* call, const char* name);

/* Item i of an attribute, which is 0 unless it is a list. NaN if there is no such item. */
double board_number(const BoardCall* call, const char* name, int i);

/* Runs the cases in `folder`, or the one with the id `only`. With `resume`, it keeps the results
 * that are there, and so goes on after a case that crashed. Returns 0, or 2 after a message. */
int board_run(const char* folder, const char* only, int resume);

#ifdef __cplusplus
}
#endif

#endif
