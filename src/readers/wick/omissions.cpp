#include "readers/wick/omissions.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "readers/wick/sparse_streams.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::wick {
namespace {

using format::take;

/// Beyond any real figure, and small enough that a damaged file's sums do not overflow.
constexpr std::int64_t kMost = std::int64_t{1} << 58U;
constexpr std::int64_t kMostEstimate = kMost >> 3U;

}  // namespace

OmissionRecords::TotalsByName* OmissionRecords::table_for(unsigned type) {
  switch (type) {
    case format::Totals::kType:
      return &totals_;
    case format::StepTotals::kType:
      return &in_steps_;
    case format::DeviceTotals::kType:
      return &on_device_;
    case format::CostTotals::kType:
      return &costs_;
    default:
      return nullptr;
  }
}

void OmissionRecords::add_totals(std::string_view payload, TotalsByName& table) {
  format::NameId id = take<format::Totals>(payload).value_or(format::Totals{}).first;
  for (; const auto totals = take<format::NameTotals>(payload); ++id) {
    if (totals->calls != 0 || totals->total != 0) table.emplace_back(id, *totals);
  }
}

bool OmissionRecords::add(unsigned type, std::string_view payload) {
  if (TotalsByName* const table = table_for(type)) {
    add_totals(payload, *table);
  } else if (type == format::Estimates::kType) {
    take<format::Estimates>(payload);
    while (const auto estimate = take<format::NameEstimate>(payload)) {
      if (estimate->name != format::kUnnamed) estimates_.push_back(*estimate);
    }
  } else if (type == format::Muted::kType) {
    if (const auto muted = take<format::Muted>(payload)) muted_.push_back(muted->name);
  } else if (type == format::CheapCall::kType) {
    if (const auto cheap = take<format::CheapCall>(payload)) cheap_.push_back(cheap->name);
  } else if (type == format::Mode::kType) {
    if (const auto mode = take<format::Mode>(payload)) modes_.push_back(*mode);
  } else if (type == format::Snapshot::kType) {
    if (const auto record = take<format::Snapshot>(payload)) {
      const std::int64_t start = std::clamp(std::int64_t{record->start_ns}, -kMost, kMost);
      snapshots_.push_back({{start, std::clamp(std::int64_t{record->end_ns}, start, kMost)},
                            trace::valid_utf8(payload)});
    }
  } else {
    return false;
  }
  return true;
}

trace::Omissions OmissionRecords::resolve(const ClockMap& clock, trace::Nanos offset,
                                          format::Ticks process_end) const {
  trace::Omissions found{.snapshots = snapshots_};
  for (trace::Snapshot& snapshot : found.snapshots) {
    snapshot.time = {snapshot.time.start + offset, snapshot.time.end + offset};
  }
  std::uint8_t left_out = 0;
  trace::Nanos reached = trace::kAllTime.start;
  for (const format::Mode& mode : modes_) {
    if (mode.left_out == left_out) continue;
    reached = std::max(reached, clock(mode.time));
    if (left_out != 0) found.gaps.back().time.end = reached;
    left_out = mode.left_out;
    if (left_out == 0) continue;
    found.gaps.push_back({.time = {reached, std::max(reached, clock(process_end))},
                          .paused = (left_out & format::kPaused) != 0,
                          .lacks_calls = (left_out & format::kCallsLeftOut) != 0,
                          .lacks_gpu = (left_out & format::kDevicesLeftOut) != 0});
  }
  return found;
}

void OmissionRecords::resolve_names(const NameMap& ids, const trace::Names& names,
                                    long double nanos_per_tick, trace::Omissions& into) const {
  const auto nanos = [=](format::Ticks ticks) {
    return std::llround(std::clamp<long double>(ticks * nanos_per_tick, 0, kMost));
  };
  std::unordered_map<format::NameId, format::NameTotals> costs(costs_.begin(), costs_.end());
  for (const auto& [id, totals] : totals_) {
    if (ids[id] == ids.calibration()) continue;
    into.earlier.push_back({ids[id], totals.calls, nanos(totals.total), nanos(totals.self),
                            nanos(costs[id].total), nanos(costs[id].self)});
  }
  for (const auto& [id, totals] : in_steps_) {
    if (ids[id] == ids.calibration()) continue;
    into.earlier_in_steps.push_back(
        {ids[id], totals.calls, nanos(totals.total), nanos(totals.self)});
  }
  const auto limited = [](std::uint64_t value) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(value, kMost));
  };
  for (const auto& [id, totals] : on_device_) {
    const trace::Nanos total = limited(totals.total);
    if (is_api_call(names.category(ids[id]))) {
      into.earlier.push_back({ids[id], totals.calls, total, total});
    } else if (is_device_work(names.category(ids[id]))) {
      into.earlier_work.push_back({ids[id], limited(totals.calls), total, limited(totals.self)});
    }
  }
  const auto bounded = [](std::int64_t time) {
    return std::clamp(time, -kMostEstimate, kMostEstimate);
  };
  for (const auto& [id, total, self, in_steps] : estimates_) {
    const trace::NameId name = ids[static_cast<format::NameId>(id)];
    if (name != ids.calibration())
      into.estimates.push_back(
          {name, bounded(std::max<std::int64_t>(0, total)), bounded(self), bounded(in_steps)});
  }
  for (const format::NameId id : muted_) into.muted.push_back(ids[id]);
}

std::vector<std::string> OmissionRecords::cheap_calls(const NameMap& ids,
                                                      const trace::Names& names) const {
  std::vector<std::string> keys;
  keys.reserve(cheap_.size());
  for (const format::NameId id : cheap_) keys.push_back(trace::EventCosts::key_of(names[ids[id]]));
  std::ranges::sort(keys);
  return keys;
}

}  // namespace tracewick::readers::wick
