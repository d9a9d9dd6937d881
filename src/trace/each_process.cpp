#include "trace/each_process.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace tracewick::trace {
namespace {

class OneProcess final : public Part {
 public:
  OneProcess(const Part& whole, const Process& process) : whole_(whole) {
    losses = whole.losses;
    Omissions& omissions = processes.emplace_back(process).omissions;
    const auto for_each_id = [&omissions](const auto& visit) {
      std::ranges::for_each(omissions.muted, visit);
      std::ranges::for_each(omissions.earlier, visit, &EarlierTotals::name);
      std::ranges::for_each(omissions.earlier_in_steps, visit, &EarlierTotals::name);
      std::ranges::for_each(omissions.earlier_work, visit, &EarlierWork::name);
      std::ranges::for_each(omissions.estimates, visit, &Estimate::name);
    };
    for_each_id([this](NameId id) { name_ids_[id]; });
    for (const Track& track : process.tracks) {
      whole.for_each_slice(track, [this](const Slice& slice) {
        name_ids_[slice.name];
        const auto [detail, is_new] = detail_ids_.try_emplace(slice.detail);
        if (is_new) detail->second = details.intern(whole_.details[slice.detail]);
      });
    }
    // The names keep their old order, which settles ties in the tables.
    std::vector<NameId> used;
    used.reserve(name_ids_.size());
    for (const auto& [id, own] : name_ids_) used.push_back(id);
    std::ranges::sort(used);
    for (const NameId id : used) name_ids_[id] = names.intern(whole.names[id]);
    for_each_id([this](NameId& id) { id = name_ids_[id]; });
  }

  void scan(const Track& track, const BatchSink& sink) const override {
    SliceBatch renamed;
    whole_.scan(track, [&](const SliceBatch& batch) {
      renamed = batch;
      for (NameId& id : renamed.names) id = name_ids_.at(id);
      for (DetailId& id : renamed.details) id = detail_ids_.at(id);
      sink(renamed);
    });
  }

 private:
  const Part& whole_;
  std::unordered_map<NameId, NameId> name_ids_;
  std::unordered_map<DetailId, DetailId> detail_ids_;
};

}  // namespace

void for_each_process(Part& part, const std::function<void(const Part&, Process&)>& visit) {
  // Below these limits, going through all names for each process is quicker than another scan.
  constexpr std::size_t kManyNamesInAll = 1'000'000;
  constexpr std::size_t kManyProcesses = 32;
  const std::size_t count = part.processes.size();
  for (Process& process : part.processes) {
    if (count < kManyProcesses || count * part.names.size() < kManyNamesInAll) {
      visit(part, process);
    } else {
      OneProcess own(part, process);
      visit(own, own.processes.front());
    }
  }
}

}  // namespace tracewick::trace
