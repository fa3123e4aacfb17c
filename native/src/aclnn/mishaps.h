// What may go wrong with a real device. Each happens when an environment variable asks for it.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace aclcpu {

// Throws 507033 for a device that OPCONFORM_ACLNN_BROKEN_DEVICES lists, as in "0,3".
void require_working(int device);

// Throws 207001 if so many bytes are more than OPCONFORM_ACLNN_MEMORY.
void require_room(uint64_t bytes);

// Throws 507035 if a kernel's tensor has OPCONFORM_ACLNN_FAULT_AT elements. From then on
// require_unfaulted() throws too, whatever is reset.
void fault_if_asked(int64_t elements);
void require_unfaulted();

}  // namespace aclcpu
#pragma GCC visibility pop
