#include "readers/wick/stall.hpp"

#include <memory>
#include <ranges>
#include <unordered_map>

#include "readers/wick/past_stacks.hpp"
#include "readers/wick/sparse_streams.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::wick {
namespace {

struct ChosenNames : format::IgnoreRecords {
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) {
    if (type != format::Name::kType) return;
    const auto record = format::take<format::Name>(payload);
    if (!record) return;
    const auto found = by_id.find(format::NameId{record->id});
    if (found == by_id.end()) return;
    trace::Name& name = found->second = decode_name(*record, payload);
    name.text = trace::valid_utf8(name.text);
    name.file = trace::valid_utf8(name.file);
  }

  void choose(format::NameId id) { by_id[id] = {trace::Category::kFunction, "(unnamed)"}; }

  void read(const ProcessFile& file) {
    const auto chunk = std::make_unique_for_overwrite<format::Chunk>();
    for (std::size_t index = file.chunk_count(); index-- > 0;) {
      const format::ChunkHeader header = file.chunk_header(index);
      if (header.stream == format::Stream::kDefinitions && header.sequence != 0 &&
          file.read_chunk(index, *chunk)) {
        format::walk(chunk->units, *this);
      }
    }
  }

  /// Null if none fits.
  [[nodiscard]] const trace::Name* innermost(const PastStack& stack,
                                             bool (*fits)(const trace::Name&)) const {
    for (const format::NameId id : std::views::reverse(stack.frames)) {
      if (fits(by_id.at(id))) return &by_id.at(id);
    }
    return nullptr;
  }

  std::unordered_map<format::NameId, trace::Name> by_id;
};

/// If the launching thread runs no user code, like autograd's, the function comes from `loop`.
void name_launcher(const ChosenNames& names, const PastStack& own, const PastStack& loop,
                   trace::UnfinishedWork& work) {
  const auto is_operator = [](const trace::Name& name) {
    return name.category == trace::Category::kOperator;
  };
  const auto is_users = [](const trace::Name& name) { return meaning_of(name).is_users(); };
  if (const trace::Name* const found = names.innermost(own, is_operator))
    work.operator_name = found->text;
  const trace::Name* function = names.innermost(own, is_users);
  if (function == nullptr && !work.operator_name.empty())
    function = names.innermost(loop, is_users);
  if (function != nullptr) work.function = located(*function, 2);
}

}  // namespace

bool StallRecord::add(unsigned type, std::string_view payload) {
  if (type != format::DeviceStall::kType) return false;
  work_.clear();
  stall_ = format::take<format::DeviceStall>(payload).value_or(format::DeviceStall{});
  while (const auto work = format::take<format::StalledWork>(payload)) work_.push_back(*work);
  return true;
}

void StallRecord::describe(const ProcessFile& file, const ClockMap& clock, trace::Nanos offset,
                           trace::Process& process) const {
  if (work_.empty()) return;
  process.time.end = std::max(process.time.end, device_time(stall_.seen_ns) + offset);
  const std::int64_t loop = process.steps.list.empty() ? process.pid : process.steps.tid;
  std::vector<PastStack> stacks;  // Two for each piece of work: its thread's and the loop's.
  ChosenNames names;
  for (const format::StalledWork work : work_) {
    const trace::Nanos launched = device_time(work.launched_ns) + offset;
    stacks.push_back({work.tid, launched});
    stacks.push_back({loop, launched});
    names.choose(work.name);
  }
  find_past_stacks(file, clock, stacks);
  for (const PastStack& stack : stacks) {
    for (const format::NameId id : stack.frames) names.choose(id);
  }
  names.read(file);

  trace::DeviceStall stall{device_time(stall_.listed_until_ns) + offset};
  for (std::size_t at = 0; at < work_.size(); ++at) {
    const format::StalledWork stored = work_[at];
    trace::UnfinishedWork work{.name = names.by_id.at(format::NameId{stored.name}),
                               .device = stored.device,
                               .stream = stored.stream,
                               .tid = stored.tid,
                               .launched = stacks[2 * at].time};
    if (stored.start_ns != 0) work.start = device_time(stored.start_ns) + offset;
    name_launcher(names, stacks[2 * at], stacks[(2 * at) + 1], work);
    stall.work.push_back(std::move(work));
  }
  process.stall = std::move(stall);
}

}  // namespace tracewick::readers::wick
