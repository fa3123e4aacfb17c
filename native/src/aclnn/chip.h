// The Ascend chip that the stand-in imitates, if OPCONFORM_ACLNN_CHIP names one.
#pragma once

#pragma GCC visibility push(default)
namespace aclcpu {

enum Chip { kNoChip = 0, k910 = 1, k310P = 2, kA2 = 4, k950 = 8 };
constexpr int kBefore950 = k910 | k310P | kA2, kAnyChip = kBefore950 | k950;

// Throws 100000 for an unknown name.
Chip chip();
const char* soc_name();

// Whether ACL_OPT_DETERMINISTIC is on for this thread's device.
bool is_deterministic();

}  // namespace aclcpu
#pragma GCC visibility pop
