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
    kGiven,     ///< An import that was named itself, or a folder that cannot be listed.
    kImport,    ///< One found in a folder.
    kDoubtful,  ///< Named like a trace, but not recognised. It counts if a real one has its name.
  };
  std::string path;
  Kind kind = Kind::kImport;
  Content content = Content::kOther;
  std::uint32_t argument = 0;  ///< The position of the path that led to it.
  std::uint64_t bytes = 0;
  /// Tells apart the files that different sites have under one path.
  std::uint64_t fingerprint = 0;
  wick::Listing listing;
  Origin origin;                 ///< Needed only until it is arranged.
  std::uint32_t duplicates = 0;  ///< Files that were left out for it, which the user is told.
  std::optional<std::int64_t> first_rank;  ///< Of a database whose processes state none.
  std::vector<std::uint32_t> sites;        ///< Those that have it, once it is arranged.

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
/// For a survey that is to be arranged with others.
void add_fingerprints(Survey& survey);

/// Each file once, in the order of the trace's parts, which does not depend on how they are spread
/// over sites. Throws `FileError` for a path that yields nothing anywhere, and for a folder of
/// separate runs.
std::vector<FoundFile> arrange(std::span<const std::filesystem::path> paths,
                               std::vector<Survey> sites);

}  // namespace tracewick::readers
