#include "mishaps.h"

#include <cstdlib>
#include <string>

#include "status.h"

namespace aclcpu {
namespace {

bool has_faulted = false;

// Negative if the variable is unset or empty.
int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (!text || !*text) return -1;
  char* end = nullptr;
  const int64_t number = std::strtoll(text, &end, 10);
  if (*end || number < 0) fail(ACL_ERROR_INVALID_PARAM, "%s is not a count: %s", variable, text);
  return number;
}

}  // namespace

void require_working(int device) {
  const char* listed = std::getenv("OPCONFORM_ACLNN_BROKEN_DEVICES");
  const std::string all = "," + std::string(listed ? listed : "") + ",";
  if (all.find("," + std::to_string(device) + ",") == all.npos) return;
  fail(ACL_ERROR_RT_DEV_SETUP_ERROR, "device %d cannot be set up", device);
}

void require_room(uint64_t bytes) {
  const int64_t most = number_in("OPCONFORM_ACLNN_MEMORY");
  if (most < 0 || bytes <= uint64_t(most)) return;
  fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the device has %zu bytes, not %zu", size_t(most),
       size_t(bytes));
}

void fault_if_asked(int64_t elements) {
  if (elements != number_in("OPCONFORM_ACLNN_FAULT_AT")) return;
  has_faulted = true;
  fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "a vector core reached an illegal address");
}

void require_unfaulted() {
  if (has_faulted) fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "the device faulted earlier");
}

}  // namespace aclcpu
