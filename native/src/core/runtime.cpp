#include "core/runtime.h"

#include <sched.h>

#include <cstdlib>
#include <cstring>
#include <thread>

#include "core/threads.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace opc {

// CMake generates these from the list of kernel files.
namespace portable {
void define_all(Registry& ops);
}
namespace avx2 {
void define_all(Registry& ops);
}
namespace avx512 {
void define_all(Registry& ops);
}

namespace {

struct Isa {
  const char* name;
  bool (*supported)();
  void (*define_all)(Registry&);
};

#if defined(OPC_HAS_X86_KERNELS)
bool has_avx2() {
  unsigned a, b, c, d;
  const bool f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx512() {
#if defined(OPC_EMULATE_AVX512)
  return has_avx2();
#else
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
}
#endif

// From the plainest to the widest.
constexpr Isa kIsas[] = {
    {"portable", [] { return true; }, portable::define_all},
#if defined(OPC_HAS_X86_KERNELS)
    {"avx2", has_avx2, avx2::define_all},
    {"avx512", has_avx512, avx512::define_all},
#endif
};

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

// Keeps a message short, printable and valid UTF-8 whatever the environment holds.
std::string quoted(const char* value) {
  std::string text = std::string(value).substr(0, 40);
  for (char& c : text) c = c >= ' ' && c <= '~' ? c : '?';
  return "'" + text + "'";
}

const Isa& choose_isa(std::string& error) {
  const char* wanted = setting("OPCONFORM_ISA");
  const Isa* widest = kIsas;
  std::string available;
  for (const Isa& isa : kIsas) {
    if (!isa.supported()) continue;
    if (wanted && !std::strcmp(wanted, isa.name)) return isa;
    widest = &isa;
    available += (available.empty() ? "" : ", ") + std::string(isa.name);
  }
  if (wanted) {
    error = "OPCONFORM_ISA is " + quoted(wanted) + ", but this CPU offers only: " + available;
  }
  return *widest;
}

int usable_cpus() {
#if defined(__linux__)
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return int(std::thread::hardware_concurrency());
}

int choose_threads(std::string& error) {
  const char* wanted = setting("OPCONFORM_THREADS");
  if (!wanted) return usable_cpus();
  char* end = nullptr;
  const long count = std::strtol(wanted, &end, 10);
  if (!*end && count >= 1 && count <= kMaxThreads) return int(count);
  error = "OPCONFORM_THREADS is " + quoted(wanted) + ", but must be a whole number from 1 to " +
          std::to_string(kMaxThreads);
  return 1;
}

const Runtime* start() {
  auto* result = new Runtime;
  const Isa& isa = choose_isa(result->error);
  set_thread_count(choose_threads(result->error));
  isa.define_all(result->ops);
  result->ops.sort();
  const int threads = thread_count();
  result->info = isa.name + (", " + std::to_string(threads)) + " thread" + (threads > 1 ? "s" : "");
#if defined(OPC_EMULATE_AVX512)
  if (isa.define_all == avx512::define_all) result->info += ", emulated";
#endif
  if (!result->error.empty()) result->info = result->error;
  return result;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime* const instance = start();
  return *instance;
}

}  // namespace opc
