#include "recorder/totals.hpp"

#include <algorithm>

#include "format/device_records.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {
namespace {

using format::NameCost;
using format::NameId;
using format::NameTotals;
using Share = ChunkFold::Share;
using PlaceKind = History::Place::Kind;

enum Table : std::uint8_t { kAllEvents, kInSteps, kOnDevice, kCosts };
constexpr std::array kTableTypes = {format::Totals::kType, format::StepTotals::kType,
                                    format::DeviceTotals::kType, format::CostTotals::kType};

NameCost cost_of(NameId id, const NameTotals& totals) {
  return {id, static_cast<float>(totals.calls), static_cast<float>(totals.self),
          static_cast<float>(totals.total)};
}

NameTotals totals_of(const NameCost& cost) {
  return {static_cast<std::uint64_t>(cost.calls), static_cast<Ticks>(cost.total),
          static_cast<Ticks>(cost.self)};
}

template <typename Visit>
struct ActivityWalker : format::IgnoreRecords {
  void typed(unsigned type, std::string_view payload, std::size_t /*offset*/) const {
    const auto work = type == format::DeviceWork::kType ? format::take<format::DeviceWork>(payload)
                                                        : std::nullopt;
    const auto activity = work ? work->activity : format::take<format::DeviceRecord>(payload);
    if (activity) visit(*activity, work ? work->bytes : 0);
  }
  Visit visit;
};

}  // namespace

NameTotals& Totals::Sums::operator[](NameId id) {
  if (id >= by_name_.size()) {
    by_name_.resize(std::size_t{id} + 1);
    is_used_.resize(by_name_.size());
  }
  if (!is_used_[id]) used_.push_back(id);
  is_used_[id] = true;
  return by_name_[id];
}

void Totals::Sums::add(NameId id, const NameTotals& more) {
  NameTotals& sum = (*this)[id];
  sum = {sum.calls + more.calls, sum.total + more.total, sum.self + more.self};
}

void Totals::Sums::clear() {
  for (const NameId id : used_) {
    by_name_[id] = {};
    is_used_[id] = false;
  }
  used_.clear();
}

trace::Meaning Totals::meaning(NameId id) {
  if (id >= known_.size()) known_.resize(std::size_t{id} + 1);
  if (known_[id] == nullptr) known_[id] = names_[id];
  return known_[id] == nullptr ? trace::Meaning() : meaning_of(*known_[id]);
}

void Totals::read(const format::Chunk& chunk, Ticks sealed_at) {
  has_folded_ = chunk.header.stream == format::Stream::kEvents;
  finish_step();
  has_folded_ ? fold_.fold(chunk, sealed_at, *this) : read_device(chunk);
}

double Totals::price_of(NameId name) {
  using enum format::Category;
  const int weight = trace::weight_of(meaning(name).role);
  const format::Category category = known_[name] == nullptr ? kText : known_[name]->category;
  if (category == kOperator) return weight * costs_.in_ticks().operation;
  if (category != kPythonCall && category != kCCall) return 0;
  return (known_[name]->is_cheap ? trace::kShareOfACheapCall : weight) * costs_.in_ticks().call;
}

Ticks Totals::cut_after(Ticks time) {
  return history_.place_of(static_cast<std::int64_t>(time), History::Clock::kTicks).until;
}

void Totals::take(std::uint32_t tid, Ticks start, std::span<const Share> shares) {
  const auto time = static_cast<std::int64_t>(start);
  const History::Place place = history_.place_of(time, History::Clock::kTicks);
  const bool is_loop = tid == place.loop_tid;
  const auto is_backward = [this](const Share& share) {
    return meaning(share.name).role == trace::Role::kBackward;
  };
  if (!is_loop && std::ranges::none_of(shares, is_backward)) return;
  if (place.kind == PlaceKind::kUnfinishedStep) {
    finish_step();
    unfinished_from_ = start;
    for (const auto& [name, totals] : shares)
      (is_loop ? unfinished_on_loop_ : unfinished_elsewhere_).add(name, totals);
    return;
  }
  if (place.is_in_loop) {
    for (const auto& [name, totals] : shares) in_steps_.add(name, totals);
  }
  if (is_loop) take_in_row(time, shares);
}

void Totals::finish_step() {
  if (unfinished_from_ == 0) return;
  const auto time = static_cast<std::int64_t>(unfinished_from_);
  const History::Place place = history_.place_of(time, History::Clock::kTicks);
  if (place.kind == PlaceKind::kUnfinishedStep) return;
  std::vector<Share> shares;
  for (Sums* const sums : {&unfinished_elsewhere_, &unfinished_on_loop_}) {
    shares.clear();
    for (const NameId id : sums->names()) {
      shares.push_back({id, (*sums)[id]});
      if (place.is_in_loop) in_steps_.add(id, (*sums)[id]);
    }
    sums->clear();
  }
  take_in_row(time, shares);
  unfinished_from_ = 0;
}

void Totals::take_in_row(std::int64_t time, std::span<const Share> shares) {
  for (const Share& share : shares) meaning(share.name);
  history_.change_row(time, History::Clock::kTicks, [&](format::StretchFigures& row, auto number) {
    Sums& sums = host_row_.sums;
    if (std::exchange(host_row_.row, number) != number) {
      sums.clear();
      for (const NameCost& cost : row.by_self_time) sums[cost.name] = totals_of(cost);
      for (const NameCost& cost : row.users_by_total_time) sums[cost.name] = totals_of(cost);
    }
    const float least_self = std::ranges::min(row.by_self_time, {}, &NameCost::self).self;
    for (const auto& [name, totals] : shares) {
      sums.add(name, totals);
      const NameCost cost = cost_of(name, sums[name]);
      if (cost.self >= least_self) offer(row.by_self_time, cost, &NameCost::self);
      if (known_[name] != nullptr && meaning_of(*known_[name]).is_users())
        offer(row.users_by_total_time, cost, &NameCost::total);
    }
  });
}

void Totals::read_device(const format::Chunk& chunk) {
  std::int64_t from = 0;
  std::int64_t until = 0;
  const auto visit = [&](const format::DeviceRecord& activity, std::uint64_t bytes) {
    const NameId id = activity.name;
    const auto time =
        static_cast<Ticks>(std::max<std::int64_t>(0, activity.end_ns - activity.start_ns));
    meaning(id);
    if (known_[id] == nullptr) return;
    const format::Category category = known_[id]->category;
    NameTotals& sum = on_device_[id];
    const bool is_copy =
        category == format::Category::kCopy || category == format::Category::kMemset;
    sum = {sum.calls + 1, sum.total + time, is_copy ? sum.self + bytes : std::max(sum.self, time)};
    if (category != format::Category::kKernel) return;
    if (activity.start_ns < from || activity.start_ns >= until) {
      take_kernels(from);
      from = activity.start_ns;
      until = history_.place_of(from, History::Clock::kMonotonic).until;
    }
    kernels_in_row_.add(id, {1, time, time});
  };
  format::walk(chunk.units, ActivityWalker<decltype(visit)>{{}, visit});
  take_kernels(from);
}

void Totals::take_kernels(std::int64_t time) {
  if (kernels_in_row_.names().empty()) return;
  history_.change_row(time, History::Clock::kMonotonic,
                      [&](format::StretchFigures& row, auto number) {
                        Sums& sums = device_row_.sums;
                        if (std::exchange(device_row_.row, number) != number) {
                          sums.clear();
                          for (const NameCost& cost : row.kernels)
                            sums[cost.name] = totals_of(cost);
                        }
                        for (const NameId id : kernels_in_row_.names()) {
                          sums.add(id, kernels_in_row_[id]);
                          offer(row.kernels, cost_of(id, sums[id]), &NameCost::total);
                        }
                      });
  kernels_in_row_.clear();
}

NameTotals* Totals::entry(std::size_t table, NameId id, const NewChunk& new_chunk) {
  std::vector<format::TotalsInChunk*>& chunks = tables_[table];
  const std::size_t position = id / format::kTotalsInChunk;
  const std::size_t within = id % format::kTotalsInChunk;
  if (position >= chunks.size()) chunks.resize(position + 1);
  if (chunks[position] == nullptr) {
    format::Chunk* const chunk = new_chunk(chunks_);
    if (chunk == nullptr) return nullptr;
    ++chunks_;
    chunks[position] = &format::begin_totals(*chunk, id - within, kTableTypes[table]);
  }
  return &(*chunks[position])[within];
}

std::uint64_t Totals::store(const NewChunk& new_chunk) {
  std::uint64_t left_out = 0;
  const auto store_in = [&](Table table, NameId id, const NameTotals& more, bool keeps_longest) {
    NameTotals* const sum = entry(table, id, new_chunk);
    if (sum == nullptr) return void(left_out += table == kInSteps ? 0 : more.calls);
    *sum = {sum->calls + more.calls, sum->total + more.total,
            keeps_longest ? std::max(sum->self, more.self) : sum->self + more.self};
  };
  if (has_folded_) {
    for (const NameId id : fold_.names()) store_in(kAllEvents, id, fold_.of(id), false);
  }
  for (const NameId id : in_steps_.names()) store_in(kInSteps, id, in_steps_[id], false);
  for (const NameId id : has_folded_ ? fold_.names() : std::span<const NameId>()) {
    if (const NameTotals cost = fold_.cost_of(id); cost.total != 0)
      store_in(kCosts, id, cost, false);
  }
  for (const NameId id : on_device_.names()) {
    const format::Category category = known_[id]->category;
    store_in(kOnDevice, id, on_device_[id],
             category != format::Category::kCopy && category != format::Category::kMemset);
  }
  in_steps_.clear();
  on_device_.clear();
  return left_out;
}

}  // namespace tracewick::recorder
