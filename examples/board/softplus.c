/* A kernel, and the few lines that hand it the driver's calls.
 *
 *   opconform gen-data --op softplus --dtype float32 --max-elements 5000 --out data
 *   cc -O2 -Idata data/board.c softplus.c -o driver -lm
 *   ./driver data
 *   opconform compare-data data
 */
#include <math.h>

#include "board.h"

static float softplus(float x) { return x > 0 ? x + log1pf(expf(-x)) : log1pf(expf(x)); }

long board_kernel(const BoardCall* call) {
  if (!board_is(call, "softplus", "float32")) return BOARD_UNSUPPORTED;
  const BoardTensor *x = &call->inputs[0], *y = &call->outputs[0];
  const float* in = x->data;
  float* out = y->data;
  for (size_t i = 0; i < y->size; i++) out[board_offset(y, i)] = softplus(in[board_offset(x, i)]);
  return 0;
}
