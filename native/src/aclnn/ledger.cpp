#include "ledger.h"

#include <cstdarg>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "acl/acl.h"

namespace aclcpu {
namespace {

// A handle is this base, then the serial number, then the kind in the bits from 4 to 7.
constexpr uintptr_t kHandleBase = uintptr_t{0x60} << 48;

struct Failure {
  int status;
  bool is_misuse;
  char text[1024];
};

struct Ledger {
  std::recursive_mutex lock;
  std::map<const void*, std::shared_ptr<Object>> objects;
  uintptr_t serials = 0;
  std::string reports;
};

// Never destroyed, since callers may release things from their own static destructors.
Ledger& ledger() {
  static Ledger& one = *new Ledger;
  return one;
}

Kind kind_of(const void* handle) { return Kind(uintptr_t(handle) >> 4 & 15); }

thread_local char error_text[1200];

}  // namespace

Object::~Object() = default;

#define ACLCPU_THROW(is_misuse)                                         \
  Failure failure{status, is_misuse, ""};                               \
  va_list arguments;                                                    \
  va_start(arguments, format);                                          \
  std::vsnprintf(failure.text, sizeof failure.text, format, arguments); \
  va_end(arguments);                                                    \
  throw failure

void fail(int status, const char* format, ...) { ACLCPU_THROW(false); }
void misuse(int status, const char* format, ...) { ACLCPU_THROW(true); }

const char* name_of(Kind kind) {
  static const char* const kNames[] = {"aclTensor",     "aclScalar",     "aclIntArray",
                                       "aclFloatArray", "aclBoolArray",  "aclTensorList",
                                       "aclScalarList", "aclOpExecutor", "aclrtStream"};
  return kNames[int(kind)];
}

void* enrol(Kind kind, std::shared_ptr<Object> object) {
  void* handle = reinterpret_cast<void*>(kHandleBase | ledger().serials++ << 8 | int(kind) << 4);
  ledger().objects.emplace(handle, std::move(object));
  return handle;
}

bool is_alive(const void* handle) { return ledger().objects.count(handle); }

void drop(const void* handle) { ledger().objects.erase(handle); }

const std::shared_ptr<Object>& look_up(const void* handle, Kind kind) {
  if (!handle) fail(ACLNN_ERR_PARAM_NULLPTR, "an %s is NULL", name_of(kind));
  const int status =
      kind == Kind::kStream ? int{ACL_ERROR_RT_PARAM_INVALID} : int{ACLNN_ERR_PARAM_INVALID};
  if ((uintptr_t(handle) - kHandleBase) >> 8 >= ledger().serials || kind_of(handle) != kind) {
    misuse(status, "%p is not an %s", handle, name_of(kind));
  }
  const auto found = ledger().objects.find(handle);
  if (found != ledger().objects.end()) return found->second;
  if (kind == Kind::kExecutor) {
    misuse(status, "reuse of an aclOpExecutor that has run or was destroyed");
  }
  misuse(status, "double free or use after free of an %s", name_of(kind));
}

std::vector<const void*> handles_of(Kind kind) {
  std::vector<const void*> handles;
  for (const auto& entry : ledger().objects) {
    if (kind_of(entry.first) == kind) handles.push_back(entry.first);
  }
  return handles;
}

void report(const std::string& text) {
  std::fprintf(stderr, "aclnn-cpu: %s\n", text.c_str());
  ledger().reports += (ledger().reports.empty() ? "" : "\n") + text;
}

std::string take_reports() { return std::exchange(ledger().reports, {}); }

int guarded(const char* function, const std::function<void()>& body) noexcept {
  const std::lock_guard<std::recursive_mutex> held(ledger().lock);
  try {
    body();
    return ACL_SUCCESS;
  } catch (const Failure& failure) {
    std::snprintf(error_text, sizeof error_text, "%s: %s", function, failure.text);
    if (failure.is_misuse) report(error_text);
    return failure.status;
  } catch (const std::exception& error) {
    std::snprintf(error_text, sizeof error_text, "%s: %s", function, error.what());
    return ACLNN_ERR_INNER;
  }
}

}  // namespace aclcpu

const char* aclGetRecentErrMsg() {
  thread_local std::string text;
  text = aclcpu::error_text;
  aclcpu::error_text[0] = '\0';
  return text.empty() ? nullptr : text.c_str();
}
