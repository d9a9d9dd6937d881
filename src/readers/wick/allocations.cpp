#include "readers/wick/allocations.hpp"

#include <unordered_map>

#include "trace/text.hpp"

namespace tracewick::readers::wick {
namespace {

trace::Phase phase_from(std::uint8_t stored) {
  const auto phase = static_cast<trace::Phase>(stored);
  return phase > trace::Phase::kCheckpoint ? trace::Phase::kOther : phase;
}

trace::Held held_from(const format::Held& stored) {
  return {stored.bytes, stored.blocks, stored.birth_steps, stored.first_step, stored.last_step};
}

trace::MemoryAccount account_from(const format::AccountFigures& stored,
                                  const std::function<trace::Nanos(format::Ticks)>& time_of) {
  trace::MemoryAccount account{
      .device = trace::valid_utf8(stored.device.view()),
      .is_relative = stored.is_relative != 0,
      .sampled_steps =
          stored.is_sampled != 0 ? std::max<std::int64_t>(1, stored.followed_steps) : 0,
      .step_time =
          stored.counts_time != 0 ? std::chrono::nanoseconds(format::kSampledTimeStep).count() : 0,
      .peak = stored.peak_bytes,
      .peak_time = time_of(stored.peak_time),
      .peak_step = stored.peak_step,
      .peak_phase = phase_from(stored.peak_phase)};
  for (const auto& [time, bytes] : stored.levels) {
    if (time != 0) account.levels.push_back({time_of(time), {bytes.begin(), bytes.end()}});
  }
  return account;
}

}  // namespace

bool AllocationRecords::add(unsigned type, std::string_view payload) {
  using format::take;
  if (type == format::Account::kType) {
    const auto record = take<format::Account>(payload);
    const auto figures = take<format::AccountFigures>(payload);
    if (record && figures) accounts[record->number] = *figures;
  } else if (type == format::Holder::kType) {
    take<format::Holder>(payload);
    using format::HolderFigures;
    if (const auto figures =
            format::take_at_least<HolderFigures>(payload, offsetof(HolderFigures, swelling)))
      holders.push_back(*figures);
  } else {
    return false;
  }
  return true;
}

trace::Memory AllocationRecords::resolve(
    const std::function<trace::Nanos(format::Ticks)>& time_of,
    const std::function<trace::Name(format::NameId)>& name_of) const {
  trace::Memory memory;
  std::unordered_map<format::NameId, std::uint32_t> positions;
  const auto position_of = [&](format::NameId id) -> std::optional<std::uint32_t> {
    if (id == format::kUnnamed) return std::nullopt;
    const auto [position, is_new] = positions.try_emplace(id, memory.names.size());
    if (is_new) memory.names.push_back(name_of(id));
    return position->second;
  };
  std::map<std::uint32_t, std::size_t> places;
  for (const auto& [number, stored] : accounts) {
    places[number] = memory.accounts.size();
    memory.accounts.push_back(account_from(stored, time_of));
  }
  for (const auto& [key, peak_serial, now, at_peak, swelling, graph_steps] : holders) {
    if (!places.contains(key.account)) continue;
    const format::Held& then = peak_serial == accounts.at(key.account).peak_serial ? at_peak : now;
    if (then.bytes == 0 && now.bytes == 0 && swelling.bytes == 0 && graph_steps == 0) continue;
    const bool is_known = key.category <= format::HolderCategory::kOptimizer;
    trace::Holder& holder = memory.accounts[places[key.account]].holders.emplace_back(
        trace::Holder{.module = position_of(key.module),
                      .operation = position_of(key.operation),
                      .category = is_known ? static_cast<trace::HolderCategory>(key.category)
                                           : trace::HolderCategory::kOther,
                      .phase = phase_from(key.phase),
                      .is_earlier = key.is_earlier != 0,
                      .at_peak = held_from(then),
                      .at_end = held_from(now),
                      .swollen = swelling.bytes,
                      .swelling_per_step = swelling.bytes_per_step,
                      .graph_steps = graph_steps});
    for (const auto& [name, line] : key.frames) {
      if (const auto position = position_of(name)) holder.frames.push_back({*position, line});
    }
  }
  return memory;
}

}  // namespace tracewick::readers::wick
