/* Kernels for the driver. The variable FAULT plants one in softplus. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

static int has(const char* fault) {
  const char* chosen = getenv("FAULT");
  return chosen && strcmp(chosen, fault) == 0;
}

static float softplus(float x) {
  if (has("overflow")) return log1pf(expf(x));
  if (has("nan") && x != x) return 0;
  if (has("zeros")) return 0;
  return x > 0 ? x + log1pf(expf(-x)) : log1pf(expf(x));
}

static long run_softplus(const BoardCall* call) {
  const BoardTensor *x = &call->inputs[0], *y = &call->outputs[0];
  float *in = x->data, *out = y->data;
  size_t n = y->size;
  if (has("dense-only") && !call->dense) return BOARD_UNSUPPORTED;
  if (has("status") && n == 0) return -22;
  if (has("crash") && n == 0) abort();
  if (has("unwritten") && call->dense) n = n / 4 * 4;
  for (size_t i = 0; i < n; i++) {
    ptrdiff_t from = has("input-stride") ? (ptrdiff_t)i : board_offset(x, i);
    ptrdiff_t to = has("output-stride") ? (ptrdiff_t)i : board_offset(y, i);
    out[to] = softplus(in[from]) + (has("adds") ? out[to] : 0);
  }
  for (size_t i = n; has("overrun") && call->dense && i % 4; i++) out[i] = softplus(in[i]);
  if (has("clobber") && n > 0 && in != out) in[0] = 1234;
  return 0;
}

static float at(const BoardTensor* tensor, size_t i) {
  return ((const float*)tensor->data)[board_offset(tensor, i)];
}

static void set(const BoardTensor* tensor, size_t i, double value) {
  ((float*)tensor->data)[board_offset(tensor, i)] = (float)value;
}

/* It has attributes, a list among them, and is no elementwise operator. */
static long run_softmax(const BoardCall* call) {
  const BoardTensor *x = &call->inputs[0], *y = &call->outputs[0];
  double axis = board_number(call, "axes", 0);
  int is_last = (axis == -1 || axis == x->rank - 1) && isnan(board_number(call, "axes", 1));
  if (!is_last || x->rank == 0) return BOARD_UNSUPPORTED;
  size_t cols = (size_t)x->shape[x->rank - 1];
  for (size_t row = 0; row < x->size; row += cols) {
    double most = -INFINITY, sum = 0;
    for (size_t i = row; i < row + cols; i++) most = fmax(most, at(x, i));
    if (has("overflow")) most = 0;
    for (size_t i = row; i < row + cols; i++) sum += (float)exp(at(x, i) - most);
    for (size_t i = row; i < row + cols; i++) set(y, i, (float)exp(at(x, i) - most) / sum);
  }
  return 0;
}

static long run_leaky_relu(const BoardCall* call) {
  float slope = (float)board_number(call, "negative_slope", 0);
  for (size_t i = 0; i < call->outputs[0].size; i++) {
    float x = at(&call->inputs[0], i);
    set(&call->outputs[0], i, x > 0 ? x : slope * x);
  }
  return 0;
}

long board_kernel(const BoardCall* call) {
  if (board_is(call, "softplus", "float32")) return run_softplus(call);
  if (board_is(call, "softmax_v2", "float32")) return run_softmax(call);
  if (board_is(call, "leaky_relu", "float32")) return run_leaky_relu(call);
  return BOARD_UNSUPPORTED;
}
