// Initialisation, devices and streams.
#include <utility>

#include "acl/acl.h"
#include "aclnn_cpu.h"
#include "chip.h"
#include "ledger.h"
#include "mishaps.h"

namespace aclcpu {
namespace {

constexpr int kDevices = 8;

struct Stream : Object {
  static constexpr Kind kKind = Kind::kStream;
  int device = 0;
  std::vector<std::function<void(int)>> queue;
};

struct Device {
  int references = 0;
  bool deterministic = false;
  Stream default_stream;
};

bool initialised = false;
Device* const devices = new Device[kDevices];
thread_local int thread_device = -1;

Device& device_at(int id) {
  if (!initialised) fail(ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
  if (id < 0 || id >= kDevices) fail(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device %d", id);
  return devices[id];
}

Stream& stream_at(aclrtStream handle) {
  const int device = current_device();
  Stream& stream = handle ? find<Stream>(handle) : devices[device].default_stream;
  if (stream.device == device) return stream;
  misuse(ACL_ERROR_RT_PARAM_INVALID, "the stream is on device %d, not %d", stream.device, device);
}

void abandon(Stream& stream) {
  if (!stream.queue.empty()) report("work was queued on a stream and never synchronized");
  stream.queue.clear();
}

void release(int id) {
  for (const void* handle : handles_of(Kind::kStream)) {
    if (find<Stream>(handle).device != id) continue;
    report("leak of 1 x aclrtStream");
    abandon(find<Stream>(handle));
    drop(handle);
  }
  abandon(devices[id].default_stream);
  reclaim_memory(id);
  devices[id].references = 0;
  devices[id].deterministic = false;
}

void reclaim_descriptors() {
  for (int kind = 0; kind < int(Kind::kStream); ++kind) {
    const std::vector<const void*> handles = handles_of(Kind(kind));
    for (const void* handle : handles) drop(handle);
    if (handles.empty()) continue;
    report("leak of " + std::to_string(handles.size()) + " x " + name_of(Kind(kind)));
  }
}

void reclaim_everything() {
  reclaim_descriptors();
  for (int id = 0; id < kDevices; ++id) {
    if (devices[id].references) report("device " + std::to_string(id) + " was never reset");
    release(id);
  }
}

// Frees nothing, since the kernels that executors point to may be gone by now.
__attribute__((destructor)) void at_exit() {
  if (initialised) report("the process ended without aclFinalize, so leaks were not looked for");
}

}  // namespace

int current_device() {
  if (thread_device >= 0 && devices[thread_device].references) return thread_device;
  fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no device: call aclrtSetDevice");
}

bool is_deterministic() { return devices[current_device()].deterministic; }

void enqueue(aclrtStream stream, std::function<void(int)> work) {
  stream_at(stream).queue.push_back(std::move(work));
}

}  // namespace aclcpu

using namespace aclcpu;

aclError aclInit(const char*) {
  return guarded(__func__, [] {
    chip();  // a wrong name is told at once
    if (std::exchange(initialised, true)) fail(ACL_ERROR_REPEAT_INITIALIZE, "it was called before");
  });
}

aclError aclFinalize() {
  return guarded(__func__, [] {
    if (!std::exchange(initialised, false)) fail(ACL_ERROR_REPEAT_FINALIZE, "nothing is open");
    reclaim_everything();
    const std::string reports = take_reports();
    if (!reports.empty()) fail(ACL_ERROR_INVALID_PARAM, "%s", reports.c_str());
  });
}

const char* aclcpuAudit() {
  thread_local std::string reports;
  guarded(__func__, [] {
    for (const void* handle : handles_of(Kind::kStream)) abandon(find<Stream>(handle));
    for (int id = 0; id < kDevices; ++id) abandon(devices[id].default_stream);
    reclaim_descriptors();
    reclaim_memory(-1);
    reports = take_reports();
  });
  return reports.empty() ? nullptr : reports.c_str();
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return guarded(__func__, [&] {
    if (!count) fail(ACL_ERROR_INVALID_PARAM, "the pointer is NULL");
    *count = kDevices;
  });
}

const char* aclrtGetSocName() {
  const char* name = nullptr;
  guarded(__func__, [&] { name = soc_name(); });
  return name;
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value) {
  return guarded(__func__, [&] {
    if (opt != ACL_OPT_DETERMINISTIC) fail(ACL_ERROR_INVALID_PARAM, "unknown option %d", opt);
    devices[current_device()].deterministic = value;
  });
}

aclError aclrtSetDevice(int32_t deviceId) {
  return guarded(__func__, [&] {
    Device& device = device_at(deviceId);
    require_working(deviceId);
    ++device.references;
    thread_device = device.default_stream.device = deviceId;
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return guarded(__func__, [&] {
    Device& device = device_at(deviceId);
    if (!device.references) misuse(ACL_ERROR_RT_CONTEXT_NULL, "device %d is not set", deviceId);
    if (!--device.references) release(deviceId);
  });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return guarded(__func__, [&] {
    if (!stream) fail(ACL_ERROR_INVALID_PARAM, "the pointer is NULL");
    auto made = std::make_shared<Stream>();
    made->device = current_device();
    *stream = enrol(Kind::kStream, made);
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guarded(__func__, [&] {
    Stream& found = stream_at(stream);
    const auto queued = std::exchange(found.queue, {});
    require_unfaulted();
    // A fault discards the work behind it.
    for (const auto& work : queued) work(found.device);
  });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t) {
  return aclrtSynchronizeStream(stream);
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guarded(__func__, [&] {
    if (!stream) fail(ACL_ERROR_INVALID_PARAM, "the stream is NULL");
    abandon(find<Stream>(stream));
    drop(stream);
  });
}
