// A plain file of the user's own is replaced only once all of it has been written, so that a failure loses
// nothing. Any other is left alone until the first write. "-" is standard output.
#pragma once

#include <string>

#include "proto/system/handles.hpp"

namespace gb::cli {

class OutputFile {
 public:
  explicit OutputFile(const std::string& path);

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::string what_;
  std::string target_;  // empty if it is written directly
  Fd file_;
  bool has_old_contents_ = false;
};

}  // namespace gb::cli
