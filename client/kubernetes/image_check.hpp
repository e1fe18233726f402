// Whether a container's programs will load the hooks. It only reads files: the image is not trusted, so none
// of its code may run outside the container.
#pragma once

#include <string>

namespace gb::kubernetes {

// Throws with the reason if they will not. `root` goes before each path. Links are followed, so for a real
// container call it after chroot, with "".
void check_loads_hooks(const std::string& root);

}  // namespace gb::kubernetes
