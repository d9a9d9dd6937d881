#include "readers/wick/sparse_streams.hpp"

#include <map>
#include <memory>
#include <string>

namespace tracewick::readers::wick {
namespace {

using format::take;

/// More than the definitions stream can hold, so a damaged id cannot ask for gigabytes.
constexpr format::NameId kMostNames = 1U << 23U;

trace::Category category_of(format::Category stored) {
  using enum trace::Category;
  switch (stored) {
    case format::Category::kPythonCall:
    case format::Category::kCCall:
      return kFunction;
    case format::Category::kOperator:
      return kOperator;
    case format::Category::kAnnotation:
      return kAnnotation;
    case format::Category::kDataWait:
      return kDataWait;
    case format::Category::kGarbageCollection:
      return kGarbageCollection;
    case format::Category::kCompile:
      return kCompile;
    case format::Category::kCounter:
      return kCounter;
    default:
      return kOther;
  }
}

struct SparseReader : format::IgnoreRecords {
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type == format::Name::kType) {
      const auto name = take<format::Name>(payload);
      if (name && names != nullptr) names->define(*name, payload);
    } else if (type == format::Clocks::kType) {
      if (const auto clocks = take<format::Clocks>(payload))
        found.samples.emplace_back() = clocks->sample;
    } else if (type == format::Step::kType) {
      if (const auto step = take<format::Step>(payload)) found.steps.push_back(*step);
    } else if (!found.preparation.add(type, payload)) {
      losses.add("unknown_records");
    }
  }

  NameMap* names;
  trace::Losses& losses;
  Milestones found;
};

}  // namespace

NameMap::NameMap(trace::Names& names)
    : names_(names), unnamed_(names.intern({trace::Category::kFunction, "(unnamed)"})) {}

void NameMap::define(const format::Name& record, std::string_view tail) {
  if (record.id >= kMostNames || record.text_bytes > tail.size()) return;
  if (record.id >= ids_.size()) ids_.resize(record.id + 1, unnamed_);
  ids_[record.id] =
      names_.intern({category_of(record.category), std::string(tail.substr(0, record.text_bytes)),
                     std::string(tail.substr(record.text_bytes)), record.line});
}

Milestones read_sparse_streams(const ProcessFile& file, NameMap* names, trace::Losses& losses) {
  SparseReader reader{{}, names, losses};
  const auto chunk = std::make_unique<format::Chunk>();
  // In the order of writing, which a ring that has wrapped does not keep in the file.
  std::map<std::uint64_t, std::size_t> wanted;
  for (std::size_t index = file.chunk_count(); index-- > 0;) {
    const format::ChunkHeader header = file.chunk_header(index);
    const bool is_skipped = header.stream == format::Stream::kEvents ||
                            (header.stream == format::Stream::kDefinitions && names == nullptr);
    if (header.sequence != 0 && !is_skipped) wanted[header.sequence] = index;
  }
  for (const auto& [sequence, index] : wanted) {
    if (file.read_chunk(index, *chunk) && chunk->header.sequence == sequence) {
      format::walk(chunk->units, reader);
    } else {
      losses.add("damaged_chunks");
    }
  }
  return std::move(reader.found);
}

}  // namespace tracewick::readers::wick
