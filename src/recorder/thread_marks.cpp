// The records of a `ThreadLog` beside its calls: what describes them, ranges, instants and
// counters.

#include <algorithm>

#include "format/notes.hpp"
#include "recorder/thread_log.hpp"

namespace tracewick::recorder {
namespace {

using format::units_for;

constexpr std::size_t kMaxThreadNameBytes = 200;
/// Ranges that another thread ended are dropped when this many more have gathered.
constexpr std::size_t kRangesBetweenDrops = 64;
/// Bounds the cost of ranges that never end. Further ranges are recorded, but not repeated at the
/// start of each segment.
constexpr std::size_t kMostTrackedRanges = 1024;

}  // namespace

template <typename Payload>
void ThreadLog::write(const Payload& payload, std::string_view tail) {
  const Ticks now = read_ticks();
  if (!make_room(units_for<Payload>(tail.size()))) return;
  move_time(now, false);
  lease.cursor = format::write_typed(lease.cursor, payload, tail);
  kept_depth_ = depth();
}

template <typename Payload>
bool ThreadLog::enter_and_describe(tw_name& name, const void* key, const Payload& payload,
                                   std::string_view tail) {
  const std::size_t units = units_for<Payload>(tail.size());
  const bool has_room = !is_paused() && make_room(units_for<format::WideBegin>() +
                                                  units_for<format::SetTime>() + units);
  if (!enter(name, key, read_ticks())) return false;
  if (has_room && !top->hidden && lease.room() >= units)
    lease.cursor = format::write_typed(lease.cursor, payload, tail);
  return true;
}

bool ThreadLog::enter_with_inputs(tw_name& name, const void* key,
                                  std::span<const tw_input> inputs) {
  using format::InputsWithValues;
  inputs_.clear();
  for (const tw_input& input : inputs) {
    inputs_ += format::bytes_of(
        format::Input{recording_->id_of(*input.type), input.rank,
                      input.has_values ? InputsWithValues::kValues : input.members});
    inputs_.append(reinterpret_cast<const char*>(input.sizes), input.rank * sizeof *input.sizes);
  }
  if (inputs_.size() > format::kMaxTextBytes) {
    recording_->losses().of("text_truncated").add();
    return enter(name, key, read_ticks());
  }
  return std::ranges::any_of(inputs, &tw_input::has_values)
             ? enter_and_describe(name, key, InputsWithValues{}, inputs_)
             : enter_and_describe(name, key, format::Inputs{}, inputs_);
}

bool ThreadLog::enter_module(tw_name& name, const void* key, tw_name* path) {
  const auto calls_module = [](const StackEntry& entry) {
    return entry.name != nullptr && meaning_of(*entry.name).role == trace::Role::kModuleCall;
  };
  has_changed_module = true;
  split_.count_heavy_slice(trace::weight_of(trace::Role::kModuleCall));
  Governor& governor = recording_->governor();
  if (governor.counts_passes() && std::ranges::none_of(stack(), calls_module))
    governor.begin_pass();
  if (path == nullptr) return enter(name, key, read_ticks());
  return enter_and_describe(name, key, format::ModuleCall{recording_->id_of(*path)});
}

void ThreadLog::note_sequence(std::int64_t number) {
  recording_->governor().note_autograd();
  has_changed_module = is_filtered();  // A filter may take this operator back.
  if (top->name != nullptr && top->name->category == format::Category::kOperator)
    write_sequence(number);
}

bool ThreadLog::is_innermost(const void* key) const { return key_of(*top) == key && !top->hidden; }

void ThreadLog::note_slice(std::string_view notes) {
  notes = notes.substr(0, format::kMaxTextBytes);
  if (make_room(units_for<format::SliceNotes>(notes.size()))) {
    lease.cursor = format::write_typed(lease.cursor, format::SliceNotes{}, notes);
  }
}

void ThreadLog::note_task(std::uint64_t task, std::string_view name) {
  name = name.substr(0, format::kMaxTextBytes);
  while (!tasks_.empty() && tasks_.back().depth >= depth()) tasks_.pop_back();
  tasks_.push_back({depth(), top->start, task, std::string(name)});
  if (make_room(units_for<format::TaskTurn>(name.size()))) {
    lease.cursor = format::write_typed(lease.cursor, format::TaskTurn{task}, name);
  }
}

std::uint64_t ThreadLog::begin_range(tw_name& name) {
  if (operators_hidden_ || is_paused()) return 0;
  recording_->ranges_in_backward().note_range();
  const format::OpenRange range{(std::uint64_t{index_} << 32U) | ++ranges_begun_,
                                recording_->id_of(name)};
  write(format::RangeBegin{range.token, range.name});
  ++lease.events;
  if (open_ranges_.size() % kRangesBetweenDrops == kRangesBetweenDrops - 1) drop_closed_ranges();
  if (open_ranges_.size() < kMostTrackedRanges) open_ranges_.push_back(range);
  return range.token;
}

std::uint64_t ThreadLog::begin_noted_range(tw_name& name, std::string_view notes) {
  notes = notes.substr(0, format::kMaxTextBytes);
  const std::size_t units = units_for<format::InstantNotes>(notes.size());
  // Room for both at once keeps them in one chunk.
  if (operators_hidden_ || is_paused() ||
      !make_room(units_for<format::SetTime>() + units_for<format::RangeBegin>() + units)) {
    return 0;
  }
  const std::uint64_t token = begin_range(name);
  if (lease.room() >= units)
    lease.cursor = format::write_typed(lease.cursor, format::InstantNotes{}, notes);
  return token;
}

void ThreadLog::end_range(std::uint64_t token) {
  write(format::RangeEnd{token});
  if (token >> 32U != index_) return recording_->note_foreign_end(token);
  // NOLINTNEXTLINE(modernize-use-ranges): a projection cannot refer to a packed field.
  const auto found = std::find_if(open_ranges_.rbegin(), open_ranges_.rend(),
                                  [token](const auto& range) { return range.token == token; });
  if (found != open_ranges_.rend()) open_ranges_.erase(std::next(found).base());
}

void ThreadLog::drop_closed_ranges() {
  std::erase_if(open_ranges_,
                [this](const auto& range) { return recording_->take_foreign_end(range.token); });
}

void ThreadLog::instant(tw_name& name) {
  if (is_paused()) return;
  write(format::Instant{recording_->id_of(name)});
  ++lease.events;
}

void ThreadLog::noted_instant(tw_name& name, std::string_view notes) {
  notes = notes.substr(0, format::kMaxTextBytes);
  // Room for both at once keeps them in one chunk.
  if (is_paused() || !make_room(units_for<format::SetTime>() + units_for<format::Instant>() +
                                units_for<format::InstantNotes>(notes.size()))) {
    return;
  }
  instant(name);
  lease.cursor = format::write_typed(lease.cursor, format::InstantNotes{}, notes);
}

void ThreadLog::counter(tw_name& name, double value) {
  if (is_paused()) return;
  write(format::Counter{value, recording_->id_of(name)});
  if (meaning_of(name).role == trace::Role::kMemoryAllocated && value >= 0 && value < 0x1p62)
    recording_->history().note_allocated(static_cast<std::int64_t>(value));
  ++lease.events;
}

void ThreadLog::count_memory(tw_name& name, std::int64_t bytes) {
  if (is_paused() || !make_room(units_for<format::Counter>())) return;
  lease.cursor = format::write_typed(
      lease.cursor, format::Counter{static_cast<double>(bytes), recording_->id_of(name)});
  kept_depth_ = depth();
  ++lease.events;
}

void ThreadLog::rename(std::string_view name) {
  name_ = name.substr(0, kMaxThreadNameBytes);
  write(format::ThreadName{}, name_);
}

}  // namespace tracewick::recorder
