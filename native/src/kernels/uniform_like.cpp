#include <algorithm>
#include <cmath>

#include "isa/elementwise.h"
#include "kernels/random.h"

namespace opc::OPC_ISA {
namespace {

// Fills a dense view. The range is taken in double, where high - low cannot overflow.
template <class T>
void draw(Plan& p, const View& dense, double low, double high) {
  p.step([=, seed = p.i64("seed"), threads = p.threads()](const Run& run) {
    T* const data = run.data<T>(dense);
    for_each_draw(seed, dense.count(), threads, [&](int64_t i, double u) {
      data[i] = T(std::min(low + u * (high - low), high));
    });
  });
}

void plan_uniform_like(Plan& p) {
  const View data = p.input(0);
  require_dtype(data, kFloats | kFloat64);
  const double low = p.f32("low"), high = p.f32("high");
  if (!std::isfinite(low) || !std::isfinite(high)) refuse("low and high must be finite");
  if (low > high) refuse("low must not be above high");
  const View y = p.output(0, data.shape, data.dtype);

  const DType compute = y.dtype == kFloat64 ? kFloat64 : kFloat32;
  const bool direct = y.is_dense() && y.dtype == compute;
  const View dense = direct ? y : p.scratch(y.shape, compute);
  (compute == kFloat64 ? draw<double> : draw<float>)(p, dense, low, high);
  if (!direct) copy(p, dense, y);
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("_random_uniform_like", "Draws uniform samples in the shape and dtype of a tensor.")
      .contract("uniform_like")
      .input("data", "float16, bfloat16, float32 or float64. Its values are not read.")
      .output("y", "The samples. Rounding to the dtype can give high itself.")
      .attr("low", 0.0, "The lower end of the range.")
      .attr("high", 1.0, "The upper end of the range, at least low.")
      .attr("seed", 0, "Chooses the draws. One seed gives the same samples on any thread count.")
      .plan(plan_uniform_like);
}

}  // namespace opc::OPC_ISA
