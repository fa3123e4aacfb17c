/* Right and faulty plain functions. The tests write the bindings. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static float relu(float x) { return x <= 0 ? 0 : x; }

void dense_relu(const float* x, float* y, size_t n) {
  for (size_t i = 0; i < n; i++) y[i] = relu(x[i]);
}

void neg_f32(const float* x, float* y, size_t n) {
  for (size_t i = 0; i < n; i++) y[i] = -x[i];
}

void leaky_relu_f32(const float* x, float* y, size_t n, float slope) {
  for (size_t i = 0; i < n; i++) y[i] = x[i] > 0 ? x[i] : slope * x[i];
}

void relu_in_place(float* x, size_t n) { dense_relu(x, x, n); }
void relu_overruns(const float* x, float* y, size_t n) { dense_relu(x, y, (n + 3) / 4 * 4); }
void relu_drops_tail(const float* x, float* y, size_t n) { dense_relu(x, y, n / 4 * 4); }

void relu_ignores_stride(const float* x, ptrdiff_t step, float* y, size_t n) {
  dense_relu(x, y, n);
  (void)step;
}

void relu_crashes(const float* x, float* y, size_t n) {
  if (n == 7) *(volatile int*)0 = 0;
  dense_relu(x, y, n);
}

int relu_answers(const float* x, float* y, size_t n, int status) {
  dense_relu(x, y, n);
  return status;
}

void relu_with_scratch(const float* x, float* y, size_t n, float* scratch) {
  dense_relu(x, scratch, n);
  if (n) memmove(y, scratch, n * sizeof *y);
}

void relu_any_layout(const float* x, float* y, int rank, const int64_t* shape,
                     const int64_t* x_strides, const int64_t* y_strides) {
  if (rank == 0) *y = relu(*x);
  for (int64_t i = 0; rank > 0 && i < shape[0]; i++) {
    relu_any_layout(x + i * x_strides[0], y + i * y_strides[0], rank - 1, shape + 1, x_strides + 1,
                    y_strides + 1);
  }
}

void add_row(const float* a, const float* b, float* y, size_t rows, size_t cols) {
  for (size_t i = 0; i < rows * cols; i++) y[i] = a[i] + b[i % cols];
}

void add_all(const float* const* x, int count, float* y, size_t n) {
  for (size_t i = 0; i < n; i++) {
    double sum = x[0][i];
    for (int k = 1; k < count; k++) sum += x[k][i];
    y[i] = (float)sum;
  }
}

void rms(const float* x, const float* gamma, float* y, size_t rows, size_t cols, float epsilon) {
  for (size_t r = 0; r < rows; r++, x += cols, y += cols) {
    double sum = 0;
    for (size_t c = 0; c < cols; c++) sum += (double)x[c] * x[c];
    for (size_t c = 0; c < cols; c++) y[c] = (float)(x[c] / sqrt(sum / cols + epsilon) * gamma[c]);
  }
}

void row_sums(const float* x, float* y, size_t rows, size_t cols) {
  for (size_t r = 0; r < rows; r++) {
    double sum = 0;
    for (size_t c = 0; c < cols; c++) sum += x[r * cols + c];
    y[r] = (float)sum;
  }
}

uint16_t negated_f16(uint16_t x) { return x ^ 0x8000; }
int is_not_a_number(float x) { return x != x ? 1024 : 0; }
float leaky_value(float x, float slope) { return x > 0 ? x : slope * x; }
float naive_softplus(float x) { return log1pf(expf(x)); }
