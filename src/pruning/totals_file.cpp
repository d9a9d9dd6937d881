#include "pruning/totals_file.hpp"

#include <cerrno>
#include <deque>
#include <fstream>
#include <string>
#include <system_error>

#include "format/retention.hpp"

namespace tracewick::pruning {
namespace {

format::Category stored_category(trace::Category category) {
  switch (category) {
    case trace::Category::kFunction:
      return format::Category::kPythonCall;
    case trace::Category::kOperator:
      return format::Category::kOperator;
    case trace::Category::kDataWait:
      return format::Category::kDataWait;
    case trace::Category::kGarbageCollection:
      return format::Category::kGarbageCollection;
    case trace::Category::kCompile:
      return format::Category::kCompile;
    default:
      return format::Category::kAnnotation;
  }
}

format::FileHeader header_for(const Remains& remains, const format::FileHeader& like) {
  constexpr std::int64_t kNanosApart = 1024;
  // A tick is a nanosecond here.
  format::ClockSample first = like.first_samples[0];
  first.ticks = first.monotonic_ns;
  format::FileHeader header{
      .magic = format::kMagic,
      .version = format::kVersion,
      .ended = 1,
      .first_samples = {first, format::ClockSample{first.ticks + kNanosApart,
                                                   first.monotonic_ns + kNanosApart,
                                                   first.realtime_ns + kNanosApart}},
      .process = {.boot_id = like.process.boot_id, .host = like.process.host}};
  header.facts.name.assign(trace::kPrunersTotals);
  std::size_t slot = 0;
  for (const auto& [kind, count] : remains.losses.counts()) {
    if (slot == header.losses.size()) break;
    header.losses[slot].kind.assign(kind);
    header.losses[slot++].count = count;
  }
  return header;
}

class Chunks {
 public:
  format::Chunk& add(format::Stream stream) {
    all_.emplace_back().header = {.sequence = all_.size() + 1, .stream = stream, .sealed = 1};
    return all_.back();
  }

  template <typename Payload>
  void define(const Payload& payload, std::string_view tail = {}) {
    if (format::units_for<Payload>(tail.size()) > static_cast<std::size_t>(end_ - cursor_)) {
      cursor_ = add(format::Stream::kDefinitions).units.data();
      end_ = cursor_ + format::kChunkUnits;
    }
    cursor_ = format::write_typed(cursor_, payload, tail);
  }

  [[nodiscard]] const std::deque<format::Chunk>& all() const { return all_; }

 private:
  std::deque<format::Chunk> all_;
  format::Unit* cursor_ = nullptr;
  format::Unit* end_ = nullptr;
};

}  // namespace

void write_totals_file(const std::filesystem::path& path, const Remains& remains,
                       const format::FileHeader& like) {
  Chunks chunks;
  format::TotalsInChunk* totals = nullptr;
  format::TotalsInChunk* costs = nullptr;
  format::NameId id = format::kUnnamed;
  for (const auto& [name, of_name] : remains.names) {
    const std::size_t position = id++ % format::kTotalsInChunk;
    if (position == 0) {
      totals = &format::begin_totals(chunks.add(format::Stream::kTotals), id);
      costs =
          &format::begin_totals(chunks.add(format::Stream::kTotals), id, format::CostTotals::kType);
    }
    (*costs)[position] = {0, static_cast<format::Ticks>(of_name.totals.total_cost),
                          static_cast<format::Ticks>(of_name.totals.self_cost)};
    (*totals)[position] = {of_name.totals.calls, static_cast<format::Ticks>(of_name.totals.total),
                           static_cast<format::Ticks>(of_name.totals.self)};
    const std::string text = name.text.substr(0, format::kMaxTextBytes);
    chunks.define(format::Name{id, name.line, static_cast<std::uint16_t>(text.size()),
                               stored_category(name.category)},
                  text + name.file.substr(0, format::kMaxTextBytes));
    if (of_name.was_muted) chunks.define(format::Muted{0, id});
  }

  std::string header(format::bytes_of(header_for(remains, like)));
  header.resize(format::kHeaderBytes);
  std::ofstream file(path, std::ios::binary | std::ios::trunc);
  using enum std::filesystem::perms;
  std::error_code ignored;
  std::filesystem::permissions(path, owner_read | owner_write, ignored);
  file << header;
  for (const format::Chunk& chunk : chunks.all()) file << format::bytes_of(chunk);
  if (!file.flush()) throw std::system_error(errno, std::generic_category(), path);
}

}  // namespace tracewick::pruning
