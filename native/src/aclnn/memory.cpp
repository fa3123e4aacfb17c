// Device memory. Callers get addresses that no process has mapped, so only a copy reaches it.
#include <cstdlib>
#include <cstring>
#include <map>

#include "acl/acl_rt.h"
#include "ledger.h"
#include "mishaps.h"

namespace aclcpu {
namespace {

constexpr uintptr_t kDeviceBase = uintptr_t{0x70} << 48;
constexpr uintptr_t kPage = 4096;
constexpr int kFresh = 0xCD;  // so that nobody comes to rely on zeros

struct Allocation {
  char* host;
  uint64_t size;
  int device;
};

// Addresses only grow, so a freed one is recognised for ever.
uintptr_t next_address = kDeviceBase;
auto& allocations = *new std::map<uintptr_t, Allocation>;

bool on_device(const void* address) {
  return uintptr_t(address) >= kDeviceBase && uintptr_t(address) < next_address;
}

char* on_host(const void* address, uint64_t bytes, const char* what) {
  if (on_device(address)) return resolve(address, bytes, -1, what, ACL_ERROR_RT_PARAM_INVALID);
  return static_cast<char*>(const_cast<void*>(address));
}

void check_extent(const void* target, size_t capacity, size_t count) {
  if (!target) fail(ACL_ERROR_INVALID_PARAM, "the destination is NULL");
  if (count > capacity) fail(ACL_ERROR_RT_PARAM_INVALID, "%zu bytes exceed %zu", count, capacity);
}

}  // namespace

char* resolve(const void* address, uint64_t bytes, int device, const char* what, int status) {
  if (!on_device(address)) misuse(status, "%s (%p) is not device memory", what, address);
  auto found = allocations.upper_bound(uintptr_t(address));
  if (found != allocations.begin()) {
    const auto& [start, allocation] = *--found;
    const uint64_t skip = uintptr_t(address) - start;
    if (skip < allocation.size) {
      if (const uint64_t room = allocation.size - skip; bytes > room) {
        misuse(status, "%s needs %zu bytes, but its allocation has %zu", what, size_t(bytes),
               size_t(room));
      }
      if (device >= 0 && device != allocation.device) {
        misuse(status, "%s is on device %d, not %d", what, allocation.device, device);
      }
      return allocation.host + skip;
    }
  }
  misuse(status, "%s is device memory that was freed, or past its end", what);
}

uint64_t room_from(const void* address) {
  const auto& [start, allocation] = *--allocations.upper_bound(uintptr_t(address));
  return start + allocation.size - uintptr_t(address);
}

void reclaim_memory(int device) {
  uint64_t count = 0, bytes = 0;
  for (auto at = allocations.begin(); at != allocations.end();) {
    if (device >= 0 && at->second.device != device) {
      ++at;
      continue;
    }
    ++count;
    bytes += at->second.size;
    std::free(at->second.host);
    at = allocations.erase(at);
  }
  if (!count) return;
  report("leak of " + std::to_string(bytes) + " bytes of device memory from " +
         std::to_string(count) + " x aclrtMalloc");
}

}  // namespace aclcpu

using namespace aclcpu;

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy) {
  return guarded(__func__, [&] {
    if (!devPtr || !size) fail(ACL_ERROR_INVALID_PARAM, "the pointer is NULL or the size is 0");
    const int device = current_device();
    require_unfaulted();
    uint64_t taken = size;
    for (const auto& [_, other] : allocations) taken += other.device == device ? other.size : 0;
    require_room(taken);
    void* host = nullptr;
    if (posix_memalign(&host, 64, size)) {
      fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "there is no room for %zu bytes", size);
    }
    std::memset(host, kFresh, size);
    allocations[next_address] = {static_cast<char*>(host), size, device};
    *devPtr = reinterpret_cast<void*>(next_address);
    next_address += (size / kPage + 2) * kPage;
  });
}

aclError aclrtFree(void* devPtr) {
  return guarded(__func__, [&] {
    if (!devPtr) fail(ACL_ERROR_INVALID_PARAM, "the pointer is NULL");
    const auto found = allocations.find(uintptr_t(devPtr));
    if (found == allocations.end()) {
      misuse(ACL_ERROR_RT_PARAM_INVALID, "double free, or %p did not come from aclrtMalloc",
             devPtr);
    }
    std::free(found->second.host);
    allocations.erase(found);
  });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return guarded(__func__, [&] {
    if (!count) return;
    require_unfaulted();
    if (!src) fail(ACL_ERROR_INVALID_PARAM, "the source is NULL");
    check_extent(dst, destMax, count);
    if (unsigned(kind) > ACL_MEMCPY_DEFAULT) fail(ACL_ERROR_INVALID_PARAM, "unknown kind %d", kind);
    if (kind != ACL_MEMCPY_DEFAULT && int(kind) != 2 * on_device(src) + on_device(dst)) {
      misuse(ACL_ERROR_RT_PARAM_INVALID, "kind %d is not a copy from %s to %s memory", kind,
             on_device(src) ? "device" : "host", on_device(dst) ? "device" : "host");
    }
    std::memmove(on_host(dst, count, "the destination"), on_host(src, count, "the source"), count);
  });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return guarded(__func__, [&] {
    if (!count) return;
    check_extent(devPtr, maxCount, count);
    std::memset(on_host(devPtr, count, "the destination"), value, count);
  });
}
