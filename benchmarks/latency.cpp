// Times opc_plan and opc_run of hardtanh_grad on small tensors, with no Python in between.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "support.h"

using namespace opc;

template <class F>
double best_nanoseconds(int repeats, F f) {
  double best = 1e30;
  for (int round = 0; round < 30; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) f();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / repeats);
  }
  return best;
}

int main() {
  std::printf("%s\n", opc_runtime_info());
  for (int64_t count : {7, 8, 1 << 16}) {
    for (DType dtype : {kFloat32, kFloat16, kBFloat16}) {
      test::Tensor x(dtype, {count}), grad(dtype, {count}), y(dtype, {count});
      test::Call call("hardtanh_grad", {&x.fill(1), &grad.fill(2)}, {&y});
      if (const OpcStatus status = call.run()) {
        std::fprintf(stderr, "status %d: %s\n", status, opc_last_error());
        return 1;
      }
      const int repeats = count < 100 ? 2000 : 100;
      const double plan = best_nanoseconds(repeats, [&] { call.plan(); });
      const double run =
          best_nanoseconds(repeats, [&] { opc_run(call.executor, &call.abi, 0, 0); });
      std::printf("%6lld %-8s  plan %4.0f ns  run %5.0f ns\n", static_cast<long long>(count),
                  name_of(dtype), plan, run);
    }
  }
}
