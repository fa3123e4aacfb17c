// The thread pool.
#pragma once

#include <cstdint>

namespace opc {

constexpr int kMaxThreads = 256;

int thread_count();
void set_thread_count(int count);  // affects later plans

using TaskBody = void (*)(const void* context, int64_t task, int worker);
void run_tasks(int64_t tasks, int threads, TaskBody body, const void* context);

// Calls `f(task, worker)` for each task in [0, tasks), on the caller and up to threads - 1 others.
// `worker` is below `threads` and picks per-thread memory. Which worker takes a task varies, so cut
// the work by its size alone: then the bytes do not depend on the thread count. If a task throws,
// the exception reaches the caller. A nested or concurrent call runs on its caller alone.
template <class F>
void parallel_for(int64_t tasks, int threads, const F& f) {
  const TaskBody body = [](const void* context, int64_t task, int worker) {
    (*static_cast<const F*>(context))(task, worker);
  };
  run_tasks(tasks, threads, body, &f);
}

}  // namespace opc
