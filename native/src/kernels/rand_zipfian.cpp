#include <cmath>

#include "isa/elementwise.h"
#include "kernels/random.h"

namespace opc::OPC_ISA {
namespace {

void plan_zipfian(Plan& p) {
  const View classes = p.input(0);
  require_dtype(classes, kFloats | kFloat64 | kInt32 | kInt64);
  const int64_t count = p.i64("num_sampled"), range = p.i64("range_max"), seed = p.i64("seed");
  if (count < 1) refuse("num_sampled must be at least 1");
  if (range < 1 || range > int64_t{1} << 53) refuse("range_max must be from 1 to 2^53");
  const View samples = p.output(0, {count}, kInt64);
  const View true_counts = p.output(1, classes.shape, kFloat64);
  const View sample_counts = p.output(2, {count}, kFloat64);

  const double log_range = std::log1p(double(range));
  p.step([=, threads = p.threads()](const Run& run) {
    int64_t* const data = run.data<int64_t>(samples);
    for_each_draw(seed, count, threads, [&](int64_t i, double u) {
      data[i * samples.strides[0]] = int64_t(std::expm1(u * log_range)) % range;
    });
  });
  const auto expected = [=](F64 c) {
    return each_lane([](double x) { return std::log1p(x); }, 1 / (c + 1)) / log_range *
           double(count);
  };
  map_views<kFloat64>(p, {classes}, {true_counts}, expected);
  map_views<kFloat64>(p, {samples}, {sample_counts}, expected);
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("_contrib_rand_zipfian",
          "Draws classes, with replacement, from a log-uniform (Zipfian) distribution.\n\n"
          "Class c has probability log((c + 2) / (c + 1)) / log(range_max + 1), and its expected "
          "count is that probability times num_sampled.")
      .contract("rand_zipfian")
      .input("true_classes",
             "The classes whose expected counts are wanted: float16, bfloat16, float32, float64, "
             "int32 or int64. They are not checked against the range.")
      .output("samples", "The classes drawn: int64, of shape (num_sampled,).")
      .output("expected_count_true", "The expected count of each of true_classes, in float64.")
      .output("expected_count_sample", "The expected count of each of samples, in float64.")
      .attr("num_sampled", Default::required(OPC_VALUE_INT), "The number of draws, at least 1.")
      .attr("range_max", Default::required(OPC_VALUE_INT), "The number of classes, 1 to 2^53.")
      .attr("seed", 0, "Chooses the draws. One seed gives the same samples on any thread count.")
      .plan(plan_zipfian);
}

}  // namespace opc::OPC_ISA
