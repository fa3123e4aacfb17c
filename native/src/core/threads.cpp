#include "core/threads.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace opc {
namespace {

// Waking a sleeping thread takes longer than a 2^16-element kernel, so a worker first stays awake
// for about as long as the gap between two calls from Python.
constexpr std::chrono::microseconds kSpinTime{100};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool spin_until(const Condition& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
      relax();
    }
    std::this_thread::yield();  // on a crowded machine, the awaited thread may need this core
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
 public:
  bool try_run(int64_t tasks, int threads, TaskBody body, const void* context) {
    if (busy_.exchange(true)) return false;
    grow(threads);
    body_ = body;
    context_ = context;
    threads_ = threads;
    for (int i = 0; i < threads; ++i) {
      shares_[i].next.store(tasks / threads * i + std::min<int64_t>(i, tasks % threads),
                            std::memory_order_relaxed);
      shares_[i].end = tasks / threads * (i + 1) + std::min<int64_t>(i + 1, tasks % threads);
    }
    open_job_ = ++jobs_;
    wake(workers_asleep_);
    work(0);
    // Only workers that have joined are awaited: one that is slow to wake costs the caller nothing.
    open_job_ = 0;
    wait(caller_asleep_, [this] { return joined_ == 0; });
    const std::exception_ptr error = std::move(error_);
    error_ = nullptr;
    busy_ = false;
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  struct Sleepers {
    std::atomic<int> count{0};
    std::condition_variable signal;
  };

  template <class Condition>
  void wait(Sleepers& sleepers, const Condition& done) {
    if (spin_until(done)) return;
    std::unique_lock lock(mutex_);
    ++sleepers.count;
    sleepers.signal.wait(lock, done);
    --sleepers.count;
  }

  void wake(Sleepers& sleepers) {
    if (sleepers.count == 0) return;
    {
      std::lock_guard lock(mutex_);
    }  // a sleeper that was counted is now really waiting
    sleepers.signal.notify_all();
  }

  // Workers inherit the default floating-point environment, which opc_run() has just set, and a
  // mask that leaves the process's signals to the application's own threads.
  void grow(int threads) {
    if (started_ >= threads) return;
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    try {
      for (; started_ < threads; ++started_) std::thread(&Pool::serve, this, started_).detach();
    } catch (const std::exception&) {
      // Out of threads: those that exist take over the shares of the others.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void serve(int worker) {
    for (uint64_t last = 0;;) {
      uint64_t job = 0;
      wait(workers_asleep_, [&] { return (job = open_job_) != 0 && job != last; });
      last = job;
      ++joined_;
      if (open_job_ == job && worker < threads_) work(worker);
      if (--joined_ == 0) wake(caller_asleep_);
    }
  }

  // Each thread starts on its own share, which repeated calls then find in its cache, and goes on
  // to help with the others.
  void work(int worker) {
    try {
      for (int i = 0; i < threads_; ++i) {
        Share& share = shares_[(worker + i) % threads_];
        for (int64_t task;
             (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
          body_(context_, task, worker);
        }
      }
    } catch (...) {
      std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
  }

  std::atomic<bool> busy_{false};
  int started_ = 1;
  uint64_t jobs_ = 0;
  std::mutex mutex_;
  Sleepers workers_asleep_, caller_asleep_;
  std::exception_ptr error_;
  alignas(64) std::atomic<uint64_t> open_job_{0};
  std::atomic<int> joined_{0};
  int threads_ = 0;
  TaskBody body_ = nullptr;
  const void* context_ = nullptr;
  Share shares_[kMaxThreads];
};

std::atomic<int> configured_threads{1};
std::atomic<Pool*> current_pool{nullptr};

// A forked child has none of the workers and may hold a locked mutex, so it starts a new pool.
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  Pool* fresh = new Pool;  // never freed: its workers last until the process ends
  if (current_pool.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

}  // namespace

int thread_count() { return configured_threads; }

void set_thread_count(int count) { configured_threads = std::clamp(count, 1, kMaxThreads); }

void run_tasks(int64_t tasks, int threads, TaskBody body, const void* context) {
  threads = int(std::min<int64_t>(threads, tasks));
  if (threads > 1 && pool().try_run(tasks, threads, body, context)) return;
  for (int64_t task = 0; task < tasks; ++task) body(context, task, 0);
}

}  // namespace opc
