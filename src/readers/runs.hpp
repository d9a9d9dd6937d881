#pragma once

#include <filesystem>
#include <span>

#include "readers/catalog.hpp"

namespace tracewick::readers {

/// Throws `FileError` unless the files that were found in `folder` show that they are of one job.
/// src/readers/README.md gives the rules.
void require_one_run(const std::filesystem::path& folder, std::span<const FoundFile> files);

/// Sets `first_rank`, so that guessed ranks continue from one Nsight export to the next.
void number_databases(std::span<FoundFile> files);

}  // namespace tracewick::readers
