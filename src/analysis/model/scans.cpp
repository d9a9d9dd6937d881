#include "analysis/model/scans.hpp"

#include <algorithm>

#include "analysis/gpu/explanation.hpp"

namespace tracewick::analysis::model {

bool Scans::have_torch(const Input& input) {
  const std::vector<CallTotals>& totals = input.host.by_name;
  for (trace::NameId id = 0; id < totals.size(); ++id) {
    const bool is_torchs = input.part.names.category(id) == trace::Category::kOperator ||
                           input.part.names.role(id) == trace::Role::kModuleCall;
    if (is_torchs && totals[id].calls != 0) return true;
  }
  return false;
}

Scans::Scans(const Input& input) : phases(input) {
  if (input.gpu == nullptr) return;
  const trace::Names& names = input.part.names;
  std::vector<bool> is_tf32(names.size());
  for (trace::NameId id = 0; id < names.size(); ++id)
    is_tf32[id] = names.category(id) == trace::Category::kKernel && uses_tf32(names[id]);
  launches = &input.gpu->timeline.launches;
  launched.resize(launches->list.size());
  for (const trace::gpu::Stream& stream : input.gpu->timeline.work.streams) {
    for (const trace::gpu::Work& item : stream.work) {
      // Communication overlaps compute, and would be charged to whichever layer filled its bucket.
      if (item.launch == trace::gpu::kNone || item.kind == trace::gpu::WorkKind::kCommunication)
        continue;
      Launched& sum = launched[item.launch];
      sum.time += stream.own_time(item);
      if (item.kind == trace::gpu::WorkKind::kCompute) sum.computing += stream.own_time(item);
      sum.uses_tf32 = sum.uses_tf32 || is_tf32[item.name];
    }
  }
}

Launched Scans::launched_by(const trace::Slice& call) const {
  if (launches == nullptr || call.link == 0) return {};
  const auto key = [](const trace::gpu::Launch& one) {
    return std::pair(one.link, one.time.start);
  };
  const std::pair wanted(call.link, call.start);
  // A scan mostly asks for one launch after another.
  thread_local std::size_t next = 0;
  const bool is_next = next < launches->list.size() && key(launches->list[next]) == wanted &&
                       (next == 0 || key(launches->list[next - 1]) != wanted);
  const auto found = is_next ? launches->list.begin() + static_cast<std::ptrdiff_t>(next)
                             : std::ranges::lower_bound(launches->list, wanted, {}, key);
  next = found - launches->list.begin() + 1;
  // A driver call repeats the link of the run-time call around it.
  if (found == launches->list.end() || key(*found) != wanted || found->name != call.name) return {};
  return launched[found - launches->list.begin()];
}

std::vector<const trace::Track*> threads_of(const trace::Process& process) {
  std::vector<const trace::Track*> threads;
  for (const trace::Track& track : process.tracks) {
    if (track.kind == trace::TrackKind::kThread) threads.push_back(&track);
  }
  std::ranges::stable_partition(
      threads, [loop = process.loop_thread()](const trace::Track* one) { return one == loop; });
  return threads;
}

}  // namespace tracewick::analysis::model
