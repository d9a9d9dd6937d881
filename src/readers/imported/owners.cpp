#include "readers/imported/owners.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

namespace tracewick::readers::imported {
namespace {

using trace::Nanos;
using trace::TrackKind;

/// The raw tracks with slices that share a pid.
struct Group {
  std::int64_t pid = 0;
  std::vector<RawTrackId> raw_tracks;
  std::uint64_t slices = 0;
  std::uint64_t calls = 0;
  std::uint64_t launches = 0;
  bool has_streams = false;
  bool is_host = false;
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> device;
  std::optional<std::int64_t> fed_by;
};

/// The rank that most slices name. One that few name is only an argument of the program.
std::optional<std::int64_t> voted_rank(const Draft& draft, const Group& group) {
  std::map<std::int64_t, std::uint64_t> votes;
  for (const RawTrackId id : group.raw_tracks) {
    const RawTrack& raw_track = draft.raw_tracks[id];
    votes[raw_track.rank] += raw_track.rank_votes;
    if (2 * votes[raw_track.rank] > group.slices) return raw_track.rank;
  }
  return std::nullopt;
}

bool is_host(const Group& group, const PidNotes& notes, bool any_launches) {
  if (notes.is_host || notes.is_device) return notes.is_host;
  if (group.launches != 0) return true;
  // Kineto files Python threads that began before it under pid 0, and its overhead under -1.
  if (group.calls != 0) return group.pid != 0 || !any_launches;
  return !group.has_streams && group.pid != -1;
}

std::map<std::int64_t, Group> group_by_pid(const Draft& draft) {
  std::map<std::int64_t, Group> groups;
  for (RawTrackId id = 0; id < draft.raw_tracks.size(); ++id) {
    const RawTrack& raw_track = draft.raw_tracks[id];
    if (raw_track.slices == 0) continue;
    Group& group = groups[raw_track.key.pid];
    group.raw_tracks.push_back(id);
    group.slices += raw_track.slices;
    group.calls += raw_track.calls;
    group.launches += raw_track.launches;
    group.has_streams = group.has_streams || raw_track.key.kind == TrackKind::kStream;
    if (!group.device) group.device = raw_track.device;
  }
  const bool any_launches = std::ranges::any_of(
      draft.raw_tracks, [](const RawTrack& raw_track) { return raw_track.launches != 0; });
  const PidNotes no_notes;
  for (auto& [pid, group] : groups) {
    const PidNotes& notes = draft.pids.contains(pid) ? draft.pids.at(pid) : no_notes;
    group.pid = pid;
    group.fed_by = notes.fed_by;
    group.rank = notes.rank ? notes.rank : voted_rank(draft, group);
    if (!group.rank) group.rank = draft.rank;
    group.is_host = is_host(group, notes, any_launches);
  }
  return groups;
}

/// Finds the host that launched a device's work. Correlation ids alone cannot tell, since every
/// process counts them up alike. The host that matches most of a sample of the work wins, and a tie
/// goes to the shortest delay from launch to start.
const Group* closest_launcher(const Draft& draft, const Group& device,
                              const std::vector<const Group*>& hosts) {
  constexpr std::size_t kSamples = 256;
  std::unordered_map<std::uint64_t, Nanos> starts;
  draft.rows->scan(device.raw_tracks, [&](std::span<const Row> rows) {
    for (const Row& row : rows) {
      if (row.link != 0 && starts.size() < kSamples) starts.try_emplace(row.link, row.start);
    }
  });
  std::vector<std::pair<std::size_t, double>> scores;
  for (const Group* host : hosts) {
    auto& score = scores.emplace_back();
    draft.rows->scan(host->raw_tracks, [&](std::span<const Row> rows) {
      for (const Row& row : rows) {
        const auto work = starts.find(row.link);
        if (work == starts.end() || work->second < row.start) continue;
        ++score.first;
        score.second -= static_cast<double>(work->second - row.start);
      }
    });
  }
  return hosts[std::ranges::max_element(scores) - scores.begin()];
}

/// The pid of the process that takes the raw tracks of `guest`. It need not exist yet.
std::int64_t host_for(const Draft& draft, const std::map<std::int64_t, Group>& groups,
                      const Group& guest) {
  if (guest.fed_by) return *guest.fed_by;
  std::vector<const Group*> hosts;
  std::vector<const Group*> launchers;
  for (const auto& [pid, group] : groups) {
    if (!group.is_host || (guest.rank && group.rank != guest.rank)) continue;
    hosts.push_back(&group);
    if (group.launches != 0) launchers.push_back(&group);
  }
  if (launchers.size() > 1) return closest_launcher(draft, guest, launchers)->pid;
  if (launchers.size() == 1) return launchers.front()->pid;
  if (!hosts.empty()) return (*std::ranges::max_element(hosts, {}, &Group::slices))->pid;
  // With no host in the file, the devices of a rank share a process named after the first.
  return std::ranges::find(groups, guest.rank, [](const auto& entry) { return entry.second.rank; })
      ->first;
}

TrackKind kind_of(const RawTrack& raw_track, const Group& group) {
  if (group.is_host || raw_track.key.kind != TrackKind::kThread || raw_track.calls != 0)
    return raw_track.key.kind;
  return group.pid == -1 && !group.has_streams ? TrackKind::kLoose : TrackKind::kStream;
}

}  // namespace

std::vector<Owner> find_owners(const Draft& draft) {
  const std::map<std::int64_t, Group> groups = group_by_pid(draft);
  std::vector<Owner> owners(draft.raw_tracks.size());
  std::set<std::pair<std::optional<std::int64_t>, std::int64_t>> devices_taken;
  for (const auto& [pid, group] : groups) {
    Owner owner{.pid = group.is_host ? pid : host_for(draft, groups, group), .rank = group.rank};
    if (const auto host = groups.find(owner.pid); host != groups.end()) {
      owner.rank = host->second.rank;
    }
    owner.device = group.device.value_or(pid);
    // Two pids are two devices, even if their events give the same number.
    if (group.has_streams && !group.fed_by) {
      for (std::int64_t next = pid; !devices_taken.emplace(owner.rank, owner.device).second;) {
        owner.device = next;
        next = static_cast<std::int64_t>(static_cast<std::uint64_t>(next) + 1);
      }
    }
    for (const RawTrackId id : group.raw_tracks) {
      owners[id] = owner;
      owners[id].kind = kind_of(draft.raw_tracks[id], group);
      if (owners[id].kind != TrackKind::kStream) owners[id].device = 0;
    }
  }
  return owners;
}

}  // namespace tracewick::readers::imported
