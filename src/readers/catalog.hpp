#pragma once

// Finds a trace whose files lie on several machines. Each site, which is a set of machines that
// see the same files, is surveyed on its own, and the surveys are then arranged in one place.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "readers/formats.hpp"
#include "readers/origin.hpp"
#include "readers/wick/listing.hpp"
#include "trace/fields.hpp"

namespace tracewick::readers {

struct FoundFile {
  enum class Kind : std::uint8_t {
    kRecording,
    kGiven,     ///< An import that the user named, or a folder that cannot be listed.
    kImport,    ///< An import that was found in a folder.
    kDoubtful,  ///< Not recognised. It is kept if its name has the pattern of a real trace's.
  };
  std::string path;
  Kind kind = Kind::kImport;
  Content content = Content::kOther;
  std::uint32_t argument = 0;  ///< Which of the user's paths led to this file.
  std::uint64_t bytes = 0;
  /// Tells apart the files that different sites have under one path.
  std::uint64_t fingerprint = 0;
  wick::Listing listing;
  Origin origin;                           ///< Cleared by `arrange`.
  std::uint32_t duplicates = 0;            ///< How many copies of this file were left out.
  std::optional<std::int64_t> first_rank;  ///< For a database that states no ranks.
  std::vector<std::uint32_t> sites;        ///< The sites that have this file. `arrange` sets it.

  [[nodiscard]] trace::PartSource source(wick::Depth depth = wick::Depth::kWhole) const;
  TRACEWICK_FIELDS(path, kind, content, argument, bytes, fingerprint, listing, origin, duplicates,
                   first_rank, sites)
};

struct Survey {
  enum class Yield : std::uint8_t { kNoSuchPath, kNoTrace, kTrace };
  std::vector<Yield> yields;  ///< One for each path.
  std::vector<FoundFile> files;
  TRACEWICK_FIELDS(yields, files)
};

Survey survey(std::span<const std::filesystem::path> paths);
/// Prepares a survey to be arranged together with those of other sites.
void add_fingerprints(Survey& survey);

/// Returns each file once, in the order of the trace's parts. That order does not depend on which
/// site has which file. Throws `FileError` for a path that yields nothing anywhere, and for a
/// folder of separate runs.
std::vector<FoundFile> arrange(std::span<const std::filesystem::path> paths,
                               std::vector<Survey> sites);

}  // namespace tracewick::readers
