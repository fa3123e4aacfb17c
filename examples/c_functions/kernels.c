/* Plain functions that know nothing of opconform. kernels.cfunc binds them.
 *
 *   cc -O2 -shared -fPIC kernels.c -o kernels.so -lm
 *   opconform run --backend cfunc:kernels.so --op relu --op softmax_v2 --op mat_mul_v3
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

void relu_f32(const float* x, float* y, size_t n) {
  for (size_t i = 0; i < n; i++) y[i] = x[i] <= 0 ? 0 : x[i];
}

void negate_bf16(uint16_t* data, size_t n) {
  for (size_t i = 0; i < n; i++) data[i] ^= 0x8000;
}

void leaky(float* dst, ptrdiff_t dst_step, const float* src, ptrdiff_t src_step, int n, float a) {
  for (int i = 0; i < n; i++) {
    float x = src[i * src_step];
    dst[i * dst_step] = x > 0 ? x : a * x;
  }
}

int softmax_rows(const float* x, float* y, size_t rows, size_t cols, double* scratch) {
  if (cols > 0 && scratch == NULL) return -1;
  for (size_t r = 0; r < rows; r++, x += cols, y += cols) {
    double most = -INFINITY, sum = 0;
    for (size_t c = 0; c < cols; c++) most = fmax(most, x[c]);
    for (size_t c = 0; c < cols; c++) sum += scratch[c] = exp(x[c] - most);
    for (size_t c = 0; c < cols; c++) y[c] = (float)(scratch[c] / sum);
  }
  return 0;
}

void gemm(int m, int n, int k, const float* a, int lda, const float* b, const float* bias,
          float* c) {
  for (ptrdiff_t i = 0; i < m; i++) {
    for (ptrdiff_t j = 0; j < n; j++) {
      double sum = bias ? bias[j] : 0;
      for (ptrdiff_t p = 0; p < k; p++) sum += (double)a[i * lda + p] * b[p * n + j];
      c[i * n + j] = (float)sum;
    }
  }
}

float total(const float* x, size_t n) {
  double sum = 0;
  for (size_t i = 0; i < n; i++) sum += x[i];
  return (float)sum;
}
