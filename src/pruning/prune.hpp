#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

namespace tracewick::pruning {

/// Keeps a live job's folder from growing with every helper process that comes and goes.
///
/// Once the helpers that have ended on this host take more than `limit` bytes, the oldest are
/// replaced by one file of their totals. A helper is a process without steps or groups of ranks.
/// `files` are the folder's recordings. Only one caller may prune a folder at a time.
void prune(std::span<const std::filesystem::path> files, std::uint64_t limit);

}  // namespace tracewick::pruning
