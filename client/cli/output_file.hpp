// A file that is replaced only once all of it has been written, so that a failure loses nothing.
// "-" is standard output; that, devices and pipes are written directly.
#pragma once

#include <string>

#include "proto/wire/handles.hpp"

namespace gb::cli {

class OutputFile {
 public:
  explicit OutputFile(const std::string& path);

  void write(std::span<const std::byte> bytes) { write_fully(file_.get(), bytes, what_); }
  void commit();

 private:
  std::string what_;
  std::string target_;  // empty if it is written directly
  Fd file_;
};

}  // namespace gb::cli
