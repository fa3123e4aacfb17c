// What CANN's functions refuse on a chip, and how its kernels treat memory and special values.
#pragma once

#include <string>

#include "api.h"
#include "descriptors.h"

namespace aclcpu {

// Throws as the first phase of `function` would on the imitated chip.
void check_on_chip(const std::string& function, const Call& call, Parameters parameters);

// Whether the function writes its outputs as if they were dense, whatever their strides.
bool ignores_output_strides(const std::string& function);

// Does to an output that a kernel has written what the chip would have. `room` is the number of
// bytes in its allocation from the start of its storage.
void finish_on_chip(const std::string& function, const Tensor& tensor, const OpcTensor& written,
                    uint64_t room);

}  // namespace aclcpu
