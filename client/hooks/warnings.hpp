// All that the hooks ever print: that a limit is not being applied as asked.
#pragma once

#include <string_view>

namespace gb::hooks {

void warn(std::string_view cause, std::string_view consequence) noexcept;
// The driver would not say where an allocation is, and yet has made it. Only the first is told.
void warn_of_unplaced_memory() noexcept;

}  // namespace gb::hooks
