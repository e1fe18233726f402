// A struct in a file, which every process that opens it sees. It starts as zeros.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "proto/model/error.hpp"
#include "proto/system/handles.hpp"

namespace gb::test {

template <class T>
class SharedFile {
 public:
  explicit SharedFile(const std::string& path) {
    const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file || ftruncate(file.get(), sizeof(T)) != 0) throw_errno("cannot open " + path);
    mapping_ = Mapping::shared(file, sizeof(T));
  }

  T& operator*() const { return mapping_.as<T>(); }
  T* operator->() const { return &**this; }

 private:
  Mapping mapping_;
};

}  // namespace gb::test
