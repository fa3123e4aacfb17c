// The promises that hold for every kernel: layouts, threads, indexing, the caller's environment.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <random>
#include <thread>

#include "core/threads.h"
#include "support.h"

namespace {
std::atomic<int64_t> allocations{0};
}

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
__attribute__((noinline)) void operator delete(void* pointer) noexcept { std::free(pointer); }
__attribute__((noinline)) void operator delete(void* pointer, size_t) noexcept {
  std::free(pointer);
}

namespace opc::test {
namespace {

// Any order of the axes, with gaps and reversals, and for an input also repeats.
Dims random_strides(const Dims& shape, std::mt19937& random, bool input) {
  Dims order(shape.size()), strides(shape.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = int64_t(order.size() - 1 - i);
  if (random() % 2) std::shuffle(order.begin(), order.end(), random);
  int64_t stride = 1;
  for (int64_t axis : order) {
    const int kind = random() % 8;
    if (kind == 0) stride *= 2;
    strides[axis] = kind == 1 ? -stride : kind == 2 && input ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

void check_hardtanh_grad(Tensor& x, Tensor& grad, Tensor& y) {
  const std::vector<double> xs = x.values(), grads = grad.values();
  CHECK(Call("hardtanh_grad", {&x, &grad}, {&y}).run() == OPC_OK);
  for (size_t i = 0; i < xs.size(); ++i) CHECK(y.get(i) == (std::fabs(xs[i]) < 1 ? grads[i] : 0));
}

struct ThreadCount {
  explicit ThreadCount(int count) { set_thread_count(count); }
  ~ThreadCount() { set_thread_count(previous); }
  int previous = thread_count();
};

std::string adamw_bytes(int threads) {
  const ThreadCount scope(threads);
  const Dims shape = {150, 401};
  Tensor w(kBFloat16, shape), grad(kBFloat16, shape, {1, 150}), mean(kBFloat16, shape);
  Tensor var(kBFloat16, shape), rescale(kFloat32, {}, {}, {0.3});
  Call call("_adamw_update", {&w.fill(1), &grad.fill(2), &mean.fill(3), &var.fill(4), &rescale},
            {&w, &mean, &var});
  CHECK(call.set("lr", 0.1).set("eta", 0.7).run() == OPC_OK);
  return w.bytes() + mean.bytes() + var.bytes();
}

std::string zipfian_bytes(int threads, int seed) {
  const ThreadCount scope(threads);
  Tensor classes(kInt32, {0}), none(kFloat64, {0}), samples(kInt64, {20000}, {-2});
  Tensor counts(kFloat64, {20000});
  Call call("_contrib_rand_zipfian", {&classes}, {&samples, &none, &counts});
  CHECK(call.set("num_sampled", 20000).set("range_max", 99).set("seed", seed).run() == OPC_OK);
  return samples.bytes() + counts.bytes();
}

// A call of a tiled kernel, with float32 outputs. Inputs of kNoDType are absent.
struct TiledCall {
  const char* op;
  std::vector<std::pair<DType, Dims>> inputs;
  std::vector<Dims> outputs;
  const char* attr = nullptr;
  int value = 0;
  DType first_output = kFloat32;
};

// Also checks that the run allocates nothing. The seed picks the layouts, and 0 the dense ones.
std::string tiled_bytes(const TiledCall& tiled, int threads, unsigned seed) {
  const ThreadCount scope(threads);
  std::mt19937 random(seed);
  std::deque<Tensor> tensors;
  const auto add = [&](DType dtype, const Dims& shape, bool input) {
    const Dims strides = seed ? random_strides(shape, random, input) : Dims();
    return &tensors.emplace_back(dtype, shape, strides, seed % 2 ? Guard::kBefore : Guard::kAfter);
  };
  std::vector<Tensor*> inputs, outputs;
  for (const auto& [dtype, shape] : tiled.inputs) {
    inputs.push_back(dtype ? &add(dtype, shape, true)->fill(int(inputs.size())) : nullptr);
  }
  for (const Dims& shape : tiled.outputs) {
    outputs.push_back(add(outputs.empty() ? tiled.first_output : kFloat32, shape, false));
  }
  Call call(tiled.op, inputs, outputs);
  if (tiled.attr) call.set(tiled.attr, tiled.value);
  CHECK(call.run() == OPC_OK);  // which starts the threads
  Tensor workspace(kUInt8, {int64_t(call.workspace_size)});
  const int64_t before = allocations;
  CHECK(opc_run(call.executor, &call.abi, workspace.abi.data, call.workspace_size) == OPC_OK);
  CHECK(allocations == before);
  std::string bytes;
  for (const Tensor* output : outputs) bytes += output->bytes();
  return bytes;
}

}  // namespace

TEST(the_worked_example) {
  Tensor x(kFloat32, {8}, {}, {1, 1, 1, 2, 1, 2, 3, 3});
  Tensor grad(kFloat32, {8}, {}, {0, 1, 2, 3, 4, 5, 6, 7}), y(kFloat32, {8});
  CHECK(!Call("hardtanh_grad", {&x, &grad}, {&y}).set("min_val", 1.2).set("max_val", 2.4).run());
  CHECK(y.values() == std::vector<double>{0, 0, 0, 3, 0, 5, 0, 0});
}

TEST(any_layout_gives_the_right_values_within_its_bounds) {
  const Dims shapes[] = {{},           {0, 3},
                         {1},          {7},
                         {33},         {21001},
                         {33, 65},     {70, 530},
                         {900, 3},     {3, 900},
                         {140, 17},    {3, 50, 67},
                         {5, 3, 7, 2}, {2, 3, 2, 3, 2, 3, 2, 3}};
  std::mt19937 random(1);
  for (const Dims& shape : shapes) {
    for (int trial = 0; trial < 12; ++trial) {
      const DType dtype = trial % 3 == 0 ? kFloat32 : trial % 3 == 1 ? kFloat16 : kBFloat16;
      const Guard guard = trial % 2 ? Guard::kBefore : Guard::kAfter;
      const auto strides = [&](bool input) {
        return trial < 3 ? Dims() : random_strides(shape, random, input);
      };
      Tensor x(dtype, shape, strides(true), guard), grad(dtype, shape, strides(true), guard);
      Tensor y(dtype, shape, strides(false), guard);
      check_hardtanh_grad(x.fill(1), grad.fill(2), y);
      check_hardtanh_grad(x, y.fill(3), y);
    }
  }
}

TEST(an_output_larger_than_the_cache_is_complete) {
  for (int64_t count : {(1 << 23) + 4, (1 << 23) + 1}) {  // aligned for streaming, and not
    Tensor x(kFloat32, {count}), y(kFloat32, {count});
    auto* values = static_cast<float*>(x.abi.data);
    for (int64_t i = 0; i < count; ++i) values[i] = float(i + 1);
    CHECK(Call("hardtanh", {&x}, {&y}).set("max_val", 1e9).run() == OPC_OK);
    CHECK(std::memcmp(x.abi.data, y.abi.data, count * 4) == 0);
    std::memset(y.abi.data, 0, count * 4);
    Tensor once(kInt32, {1}, {}, {1});
    CHECK(Call("tile", {&x, &once}, {&y}).run() == OPC_OK);
    CHECK(std::memcmp(x.abi.data, y.abi.data, count * 4) == 0);
  }
}

TEST(bools_may_come_from_main_memory) {
  for (int64_t count : {(1 << 23) + 3, (1 << 24) + 3}) {  // prefetched, and streamed too
    Tensor a(kBool, {count}), b(kBool, {count}), y(kBool, {count});
    char *const first = a.at(0), *const second = b.at(0), *const result = y.at(0);
    for (int64_t i = 0; i < count; ++i) first[i] = i % 3 > 0, second[i] = i % 7 > 2, result[i] = 2;
    CHECK(Call("logical_and", {&a, &b}, {&y}).run() == OPC_OK);
    for (int64_t i = 0; i < count; ++i) CHECK(result[i] == (first[i] & second[i]));
  }
}

TEST(large_operands_may_be_transposed_broadcast_or_updated_in_place) {
  constexpr int64_t rows = 2051, cols = 2100;
  Tensor x(kInt32, {rows, cols}, {1, rows}), row(kInt32, {cols}), y(kInt32, {rows, cols});
  int32_t* const xs = static_cast<int32_t*>(x.abi.data);
  const int32_t* const ys = static_cast<int32_t*>(y.abi.data);
  for (int32_t i = 0; i < rows * cols; ++i) xs[i] = i;
  for (int64_t col = 0; col < cols; ++col) row.set(col, double(7 * col));
  CHECK(Call("add", {&x, &row}, {&y}).run() == OPC_OK);
  CHECK(Call("add", {&y, &row}, {&y}).run() == OPC_OK);
  for (int64_t i = 0; i < rows * cols; ++i) CHECK(ys[i] == i % cols * (rows + 14) + i / cols);
}

TEST(offsets_beyond_32_bits) {
  constexpr int64_t far = (int64_t{1} << 32) + 5;
  Tensor x(kFloat16, {2, 70}, {far, 1}), grad(kFloat16, {2, 70}, {1, far / 64});
  Tensor y(kFloat16, {2, 70}, {-far, 1});
  check_hardtanh_grad(x.fill(1), grad.fill(2), y);
}

TEST(the_thread_count_changes_no_byte) {
  const std::string adamw = adamw_bytes(1), zipfian = zipfian_bytes(1, 0);
  for (int threads : {2, 3, 7}) {
    CHECK(adamw_bytes(threads) == adamw && zipfian_bytes(threads, 0) == zipfian);
  }
  CHECK(zipfian_bytes(1, 1) != zipfian);
}

TEST(tiled_kernels_stay_in_their_views_and_ignore_the_thread_count) {
  const std::pair<DType, Dims> none = {kNoDType, {}};
  const auto f32 = [](Dims shape) { return std::pair(kFloat32, shape); };
  const TiledCall calls[] = {
      {"mat_mul_v3", {f32({70, 270}), f32({270, 112}), f32({112}), none}, {{70, 112}}},
      {"attention",
       {f32({1, 2, 70, 19}), f32({1, 1, 130, 19}), f32({1, 1, 130, 21}), none, none},
       {{1, 2, 70, 21}, {1, 2, 70}}},
      {"attention",
       {f32({1, 3, 1, 32}), f32({1, 1, 1101, 32}), f32({1, 1, 1101, 16}), f32({1101}), f32({3})},
       {{1, 3, 1, 16}, {1, 3, 1}}},
      {"conv2d", {f32({2, 9, 21, 23}), f32({17, 9, 3, 3}), f32({17})}, {{2, 17, 19, 21}}},
      {"conv2d",
       {f32({1, 17, 33, 35}), f32({17, 1, 3, 3}), f32({17})},
       {{1, 17, 31, 33}},
       "groups",
       17},
      {"scaled_matmul",
       {{kInt8, {70, 301}}, {kInt8, {301, 131}}, f32({70}), f32({131}), none, none, none},
       {{70, 131}}},
      {"scaled_matmul",
       {{kInt8, {2, 128}}, {kInt8, {128, 36}}, none, none, none, none, none},
       {{2, 36}}},
      {"rope", {f32({90, 19, 83}), f32({2, 37}), f32({2, 37}), {kInt32, {90}}}, {{90, 19, 83}}},
      {"quantize",
       {f32({2, 70007}), f32({2, 73}), {kInt8, {2, 73}}},
       {{2, 70007}},
       nullptr,
       0,
       kInt8},
      {"dynamic_quant", {f32({150, 901}), f32({901})}, {{150, 901}, {150}}, nullptr, 0, kInt8},
      {"add_rms_norm_quant",
       {f32({150, 901}), f32({150, 901}), f32({901}), f32({901})},
       {{150, 901}, {150}, {150, 901}},
       nullptr,
       0,
       kInt8},
      {"batch_norm",
       {f32({9, 19, 15, 7}), f32({19}), none, none, none},
       {{9, 19, 15, 7}, {19}, {19}, {19}, {19}},
       "is_training",
       1},
      {"group_norm",
       {f32({2, 34, 601}), none, none},
       {{2, 34, 601}, {2, 2}, {2, 2}},
       "num_groups",
       2},
      {"cross_entropy", {f32({37, 1001}), {kInt64, {37}}, none}, {Dims()}},
      {"softmax_v2", {f32({33001})}, {{33001}}},
  };
  for (const TiledCall& call : calls) {
    for (unsigned seed = 0; seed < 8; ++seed)
      CHECK(tiled_bytes(call, 3, seed) == tiled_bytes(call, 1, seed));
  }
}

TEST(a_skipped_step_copies_even_when_outputs_swap_inputs) {
  for (double factor : {0.0, double(NAN), -HUGE_VAL}) {
    Tensor w(kFloat64, {37}), grad(kFloat64, {37}), mean(kFloat64, {37}), var(kFloat64, {37});
    Tensor rescale(kFloat32, {2}, {}, {factor, 1});
    const std::string before = w.fill(1).bytes() + mean.fill(2).bytes() + var.fill(3).bytes();
    Call call("_adamw_update", {&w, &grad.fill(4), &mean, &var, &rescale}, {&mean, &var, &w});
    CHECK(call.set("lr", 0.1).set("eta", 1).run() == OPC_OK);
    CHECK(mean.bytes() + var.bytes() + w.bytes() == before);
  }
}

TEST(the_callers_float_environment_is_ignored_and_kept) {
  Tensor w(kFloat32, {99}), mean(kFloat32, {99}), var(kFloat32, {99}), out(kFloat32, {99});
  Tensor rescale(kFloat32, {}, {}, {1e-39});
  Call call("_adamw_update", {&w.fill(1), &w, &w, &w, &rescale}, {&out, &mean, &var});
  CHECK(call.set("lr", 0.1).set("eta", 0.7).set("beta1", 0).run() == OPC_OK);
  const std::string expected = out.bytes() + mean.bytes() + var.bytes();
  std::fesetround(FE_DOWNWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
#if defined(__x86_64__)
  // Flush subnormals to zero, and trap on an invalid operation.
  const unsigned control = (__builtin_ia32_stmxcsr() | 0x8040) & ~0x80u;
  __builtin_ia32_ldmxcsr(control);
#endif
  bool kept = call.run() == OPC_OK;
#if defined(__x86_64__)
  kept &= __builtin_ia32_stmxcsr() == control;
#endif
  kept &= std::fegetround() == FE_DOWNWARD && !std::fetestexcept(FE_ALL_EXCEPT);
  std::fesetenv(FE_DFL_ENV);
  CHECK(kept && out.bytes() + mean.bytes() + var.bytes() == expected);
}

TEST(a_run_does_not_allocate) {
  for (int64_t count : {8, 1 << 16}) {
    Tensor x(kFloat16, {count}), y(kFloat16, {count});
    Call call("hardtanh", {&x}, {&y});
    const int64_t unplanned = allocations;
    CHECK(call.run() == OPC_OK && allocations > unplanned);
    const int64_t before = allocations;
    CHECK(opc_run(call.executor, &call.abi, nullptr, 0) == OPC_OK && allocations == before);
  }
}

TEST(the_pool_runs_each_task_once_for_concurrent_callers) {
  std::atomic<int> wrong{0};
  const auto caller = [&] {
    for (int round = 0; round < 300; ++round) {
      const int threads = 1 + round % 4;
      std::vector<int> runs(round % 23);
      parallel_for(runs.size(), threads,
                   [&](int64_t task, int worker) { runs[task] += worker < threads; });
      wrong += std::count(runs.begin(), runs.end(), 1) != int(runs.size());
    }
  };
  std::thread other(caller);
  caller();
  other.join();
  CHECK(wrong == 0);
}

TEST(the_pool_hands_a_refusal_to_the_caller) {
  OpcStatus status = OPC_OK;
  try {
    parallel_for(100, 3, [](int64_t task, int) {
      if (task == 99) refuse("the last task");
    });
  } catch (const Error& error) {
    status = error.status;
  }
  CHECK(status == OPC_ERR_INVALID);
}

TEST(a_forked_child_gets_its_own_workers) {
  // Each task waits for the other, so this ends only if two threads really run.
  const auto meet = [] {
    std::atomic<int> arrived{0};
    parallel_for(2, 2, [&](int64_t, int) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
  };
  meet();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet();
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace opc::test
