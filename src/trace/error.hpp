#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include "trace/text.hpp"

namespace tracewick::trace {

/// A file that cannot be read or written. The message names the file, the cause and the fix.
class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& file, const std::string& cause, const std::string& fix)
      : std::runtime_error(valid_utf8(file.string() + ": " + cause + ". " + fix + ".")) {}
};

}  // namespace tracewick::trace
