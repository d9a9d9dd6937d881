#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

namespace tracewick::readers::wick {

/// A descriptor that is closed with its last owner.
using SharedDescriptor = std::shared_ptr<const int>;

/// Up to `most_bytes` of a gzipped file's content, in an unlinked temporary file, since a recording
/// is not read in order. Throws `FileError`.
SharedDescriptor unpacked(const std::filesystem::path& file, std::size_t most_bytes);

}  // namespace tracewick::readers::wick
