// Shared virtual memory, and the vendors' extensions like it. A pointer has no destructor callback, so its
// charge is kept in a table by address.
#pragma once

namespace gb::hooks::opencl {

// Whether the address lies inside such an allocation that is charged.
bool is_in_charged_svm(const void* address) noexcept;

}  // namespace gb::hooks::opencl
