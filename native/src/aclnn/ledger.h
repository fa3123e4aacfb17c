// Knows every object that callers hold, so that a leak or a stale handle is reported and never
// followed. Handles are serial numbers in an unmapped address range, and none is used twice.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "status.h"

#pragma GCC visibility push(default)
namespace aclcpu {

enum class Kind {
  kTensor,
  kScalar,
  kIntArray,
  kFloatArray,
  kBoolArray,
  kTensorList,
  kScalarList,
  kExecutor,
  kStream
};

struct Object {
  virtual ~Object();
};

const char* name_of(Kind kind);
void* enrol(Kind kind, std::shared_ptr<Object> object);
bool is_alive(const void* handle);
void drop(const void* handle);

// Throws 161001 for NULL, and reports any other handle that is not a live one of this kind.
const std::shared_ptr<Object>& look_up(const void* handle, Kind kind);

template <class T>
T& find(const void* handle) {
  return static_cast<T&>(*look_up(handle, T::kKind));
}

std::vector<const void*> handles_of(Kind kind);

// Prints the text, and keeps it for aclFinalize() and aclcpuAudit().
void report(const std::string& text);
std::string take_reports();

// Runs an entry point under the one lock, and turns a failure into a status and the error text.
int guarded(const char* function, const std::function<void()>& body) noexcept;

// ---- Device memory and streams ----

int current_device();

// Where `bytes` of memory on `device` (on any, if negative) lie on the host. Reports a range that
// is not inside one live allocation, and throws `status`.
char* resolve(const void* address, uint64_t bytes, int device, const char* what, int status);

// The bytes from an address that resolve() has accepted to the end of its allocation.
uint64_t room_from(const void* address);

// Reports what is still allocated on `device` (on any, if negative), and frees it.
void reclaim_memory(int device);

// The work gets the stream's device when the stream is synchronized.
void enqueue(aclrtStream stream, std::function<void(int)> work);

}  // namespace aclcpu
#pragma GCC visibility pop
