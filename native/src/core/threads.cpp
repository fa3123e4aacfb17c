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
// On a crowded machine the awaited thread may need this core. But a yield takes a microsecond even
// on an idle one, so the short waits between and within small calls do without.
constexpr std::chrono::microseconds kYieldAfter{20};
// A task whose data is in another core's cache takes several times as long, in this call and in the
// next. So a share's owner gets this long to claim the rest of it before others help.
constexpr std::chrono::microseconds kOwnersGrace{8};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(line));  // which the builtin emits only for a named CPU
#else
  __builtin_prefetch(line, 1);
#endif
}

template <class Condition>
bool spin_until(const Condition& done, std::chrono::microseconds limit) {
  if (done()) return true;
  for (const auto start = std::chrono::steady_clock::now();;) {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
      relax();
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= limit) return false;
    if (waited >= kYieldAfter) std::this_thread::yield();
  }
}

class Pool {
 public:
  bool try_run(int64_t tasks, int threads, TaskBody body, const void* context) {
    if (busy_.exchange(true)) return false;
    grow(threads);
    body_ = body;
    context_.store(context, std::memory_order_relaxed);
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

    bool claimed() const { return next.load(std::memory_order_relaxed) >= end; }
  };
  struct Sleepers {
    std::atomic<int> count{0};
    std::condition_variable signal;
  };

  template <class Condition>
  void wait(Sleepers& sleepers, const Condition& done) {
    if (spin_until(done, kSpinTime)) return;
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
      // A line from another core can take 200 ns, so these travel while this thread joins.
      prefetch_for_writing(&shares_[worker]);
      __builtin_prefetch(context_.load(std::memory_order_relaxed));
      ++joined_;
      if (open_job_ == job && worker < threads_) work(worker);
      if (--joined_ == 0) wake(caller_asleep_);
    }
  }

  void drain(Share& share, int worker) {
    const TaskBody body = body_;
    const void* const context = context_;
    for (int64_t task; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
      const bool last = task + 1 == share.end;
      if (last && worker > 0) __builtin_prefetch(&shares_[(worker + 1) % threads_]);
      body(context, task, worker);
      if (last) return;
    }
  }

  // Each thread starts on its own share, which repeated calls then find in its cache, and goes on
  // to help with the others.
  void work(int worker) {
    try {
      drain(shares_[worker], worker);
      int next = 1;
      const auto all_claimed = [&] {
        while (next < threads_ && shares_[(worker + next) % threads_].claimed()) ++next;
        return next == threads_;
      };
      spin_until(all_claimed, kOwnersGrace);
      for (; next < threads_; ++next) drain(shares_[(worker + next) % threads_], worker);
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
  std::atomic<const void*> context_{nullptr};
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
