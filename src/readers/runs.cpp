#include "readers/runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "trace/error.hpp"

namespace tracewick::readers {
namespace {

namespace fs = std::filesystem;

constexpr trace::Nanos kSecond = 1'000'000'000;
/// The nodes of a job start their launchers within this time of each other.
constexpr trace::Nanos kLaunchSpread = 300 * kSecond;
/// A large file is assumed to extend this far beyond its sample, at each end. A job's processes
/// begin profiling within twice this time, whereas saving a large file and restarting takes longer.
constexpr trace::Nanos kUnsampledReach = 5 * kSecond;
constexpr std::size_t kMostRunsNamed = 5;

/// Files known to belong to one run: one imported file, or the recordings in one folder.
struct Piece {
  fs::path path;
  const FoundFile* first = nullptr;  ///< The imported file, or the earliest recording.
  std::set<std::int64_t> ranks;
  std::set<std::string> hosts;

  [[nodiscard]] bool is_recorded() const { return first->listing.usable; }
};
using Pieces = std::vector<const Piece*>;

/// With `by_origin`, recordings that were copied together from several folders stay apart.
std::vector<Piece> pieces_of(std::span<const FoundFile> files, bool by_origin = false) {
  std::vector<Piece> pieces;
  std::map<std::pair<fs::path, std::int64_t>, std::size_t> folders;
  for (const FoundFile& file : files) {
    if (file.origin.processes.empty()) continue;
    const bool is_recorded = file.listing.usable;
    const fs::path path = is_recorded ? fs::path(file.path).parent_path() : fs::path(file.path);
    const std::pair key(path, by_origin ? file.listing.folder_made : 0);
    const std::size_t at =
        is_recorded ? folders.try_emplace(key, pieces.size()).first->second : pieces.size();
    if (at == pieces.size()) pieces.push_back({path, &file});
    Piece& piece = pieces[at];
    if (file.listing.realtime_start < piece.first->listing.realtime_start) piece.first = &file;
    for (const Origin::Process& process : file.origin.processes) {
      if (process.rank) piece.ranks.insert(*process.rank);
      piece.hosts.insert(process.host);
    }
  }
  return pieces;
}

bool share_a_host(const Piece& one, const Piece& other) {
  return std::ranges::any_of(one.hosts,
                             [&](const auto& host) { return other.hosts.contains(host); });
}

bool share_a_process(const Origin& one, const Origin& other) {
  return std::ranges::find_first_of(one.processes, other.processes,
                                    &Origin::Process::may_be_in_another_window) !=
         one.processes.end();
}

/// Whether one job can have written both, although each has `rank`.
bool may_share_rank(const Piece& one, const Piece& other, std::int64_t rank) {
  if (one.is_recorded() != other.is_recorded()) return false;
  if (one.is_recorded()) {
    // A restart may move a rank to another node, and a worker process may mistake its node's number
    // for a rank.
    const std::uint64_t job = one.first->listing.job;
    const bool is_same_job = job != 0 && job == other.first->listing.job;
    return !share_a_host(one, other) && (is_same_job || (rank != 0 && one.ranks != other.ranks));
  }
  // A profiler's windows follow each other. Only some work spills over into the next one.
  const Origin& left = one.first->origin;
  const Origin& right = other.first->origin;
  const trace::Nanos shorter = std::min(left.time.length(), right.time.length());
  const bool at_once = left.time.shared_with(right.time) > shorter / 2;
  return share_a_process(left, right) && (!at_once || one.first->content != other.first->content);
}

/// The name of the folder that JAX and TensorFlow make for each run; empty for other files.
fs::path profile_run_of(const Piece& piece) {
  std::error_code no_working_folder;
  const fs::path folder =
      fs::absolute(piece.first->path, no_working_folder).lexically_normal().parent_path();
  return folder.parent_path().string().ends_with("/plugins/profile") ? folder.filename() : "";
}

/// Joins pieces into runs, by each kind of evidence in turn.
class Runs {
 public:
  explicit Runs(std::span<const Piece> pieces) : pieces_(pieces), leaders_(pieces.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    join_equal([](const Piece& piece) { return !piece.ranks.empty(); });
    join_equal([](const Piece& piece) { return piece.first->listing.job; });
    join_equal(profile_run_of);
    join_idle_nodes();
    join_windows();
    join_simultaneous();
  }

  /// The first piece of each run.
  Pieces firsts() {
    Pieces firsts;
    for (const Piece& piece : pieces_) {
      if (leader_of(piece) == index_of(piece)) firsts.push_back(&piece);
    }
    return firsts;
  }

 private:
  [[nodiscard]] std::size_t index_of(const Piece& piece) const { return &piece - pieces_.data(); }

  std::size_t leader_of(const Piece& piece) {
    std::size_t at = index_of(piece);
    while (leaders_[at] != at) at = leaders_[at] = leaders_[leaders_[at]];
    return at;
  }

  void join(const Piece& one, const Piece& other) {
    const std::size_t left = leader_of(one);
    const std::size_t right = leader_of(other);
    leaders_[std::max(left, right)] = std::min(left, right);
  }

  /// A key of zero, or an empty one, joins nothing.
  template <typename KeyOf>
  void join_equal(KeyOf key_of) {
    using Key = decltype(key_of(pieces_.front()));
    std::map<Key, const Piece*> firsts;
    for (const Piece& piece : pieces_) {
      const Key key = key_of(piece);
      if (key != Key{}) join(piece, *firsts.try_emplace(key, &piece).first->second);
    }
  }

  /// Joins a node whose launcher started with the others, but whose ranks never started.
  void join_idle_nodes() {
    for (const Piece& idle : pieces_) {
      if (!idle.is_recorded() || !idle.ranks.empty()) continue;
      const wick::Listing& launcher = idle.first->listing;
      const auto peer = std::ranges::find_if(pieces_, [&](const Piece& node) {
        const wick::Listing& other = node.first->listing;
        return node.is_recorded() && !node.ranks.empty() && other.program == launcher.program &&
               std::abs(other.realtime_start - launcher.realtime_start) <= kLaunchSpread &&
               !share_a_host(idle, node);
      });
      if (peer != pieces_.end()) join(idle, *peer);
    }
  }

  /// Joins the imported files that are profiling windows of one process.
  void join_windows() {
    std::map<std::int64_t, std::vector<std::pair<const Origin::Process*, const Piece*>>> by_pid;
    for (const Piece& piece : pieces_) {
      if (piece.is_recorded()) continue;
      for (const Origin::Process& process : piece.first->origin.processes) {
        auto& earlier = by_pid[process.pid];
        const auto same = std::ranges::find_if(earlier, [&](const auto& other) {
          return process.may_be_in_another_window(*other.first);
        });
        if (same != earlier.end()) {
          join(piece, *same->second);
        } else {
          earlier.emplace_back(&process, &piece);
        }
      }
    }
  }

  /// Joins imported files whose times overlap, unless each trains alone, as the runs of a sweep do.
  void join_simultaneous() {
    std::multimap<trace::Nanos, std::pair<trace::Nanos, const Piece*>> by_start;
    for (const Piece& piece : pieces_) {
      if (piece.is_recorded()) continue;
      const Origin& origin = piece.first->origin;
      const trace::Nanos reach = origin.is_whole ? 0 : kUnsampledReach;
      by_start.insert({origin.time.start - reach, {origin.time.end + reach, &piece}});
    }
    const Piece* previous = nullptr;
    bool has_lone_trainer = false;
    trace::Nanos reached = trace::kAllTime.start;
    for (const auto& [start, rest] : by_start) {
      const auto& [end, piece] = rest;
      const bool trains_alone = piece->first->origin.trains_alone;
      if (previous == nullptr || start > reached || (trains_alone && has_lone_trainer)) {
        has_lone_trainer = false;
      } else {
        join(*piece, *previous);
      }
      has_lone_trainer = has_lone_trainer || trains_alone;
      previous = piece;
      reached = std::max(reached, end);
    }
  }

  std::span<const Piece> pieces_;
  std::vector<std::size_t> leaders_;
};

/// Throws if there are several runs. `runs` has one piece of each run.
void refuse_several(const fs::path& folder, const std::string& finding, const Pieces& runs) {
  if (runs.size() < 2) return;
  std::string names;
  for (const Piece* const run : std::span(runs).first(std::min(runs.size(), kMostRunsNamed))) {
    names += (names.empty() ? "" : ", ") + run->path.string();
  }
  if (runs.size() > kMostRunsNamed)
    names += fmt::format(" and {} more", runs.size() - kMostRunsNamed);
  throw trace::FileError(folder, finding + ": " + names,
                         "Give one run, or compare two with `tracewick diff`. If they are one job, "
                         "name each of its files or folders, as a shell's * does");
}

/// One folder may hold the files of several hosts of a job, but not two runs on the same host.
void refuse_repeats(const fs::path& folder, std::span<const FoundFile> files) {
  std::vector<Piece> pieces = pieces_of(files, true);
  std::erase_if(pieces, [](const Piece& piece) { return piece.first->listing.folder_made == 0; });
  const auto repeats = [](const Piece& one, const Piece& other) {
    if (one.path != other.path || !share_a_host(one, other)) return false;
    if (one.ranks.empty() && other.ranks.empty())
      return one.first->listing.program == other.first->listing.program;
    return std::ranges::find_first_of(one.ranks, other.ranks) != one.ranks.end();
  };
  for (const Piece& piece : pieces) {
    std::vector<Piece> runs;
    for (const Piece& other : pieces) {
      if (repeats(piece, other)) runs.push_back({other.first->path});
    }
    Pieces named;
    for (const Piece& run : runs) named.push_back(&run);
    refuse_several(folder, "holds the files of separate runs, which begin with", named);
  }
}

}  // namespace

void require_one_run(const fs::path& folder, std::span<const FoundFile> files) {
  refuse_repeats(folder, files);
  const std::vector<Piece> pieces = pieces_of(files);
  std::map<std::int64_t, Pieces> by_rank;
  std::set<fs::path> profile_names;
  Pieces profile_runs;
  for (const Piece& piece : pieces) {
    for (const std::int64_t rank : piece.ranks) {
      Pieces& runs = by_rank[rank];
      const auto is_same_run = [&](const Piece* run) { return may_share_rank(piece, *run, rank); };
      if (std::ranges::none_of(runs, is_same_run)) runs.push_back(&piece);
    }
    const fs::path name = profile_run_of(piece);
    if (!name.empty() && profile_names.insert(name).second) profile_runs.push_back(&piece);
  }
  for (const auto& [rank, runs] : by_rank) {
    refuse_several(folder, fmt::format("holds separate runs, each with its own rank {}", rank),
                   runs);
  }
  refuse_several(folder, "holds separate runs, each in its own folder of plugins/profile",
                 profile_runs);
  refuse_several(folder, "seems to hold separate runs, since nothing in them shows one job",
                 Runs(pieces).firsts());
}

void number_databases(std::span<FoundFile> files) {
  std::int64_t next = 0;
  std::vector<FoundFile*> unranked;
  for (FoundFile& file : files) {
    std::int64_t highest = -1;
    for (const Origin::Process& process : file.origin.processes)
      highest = std::max(highest, process.rank.value_or(-1));
    constexpr std::int64_t kHighestRank = 1LL << 31U;  // A damaged file can state any number.
    next = std::max(next, std::min(highest, kHighestRank) + 1);
    if (file.content == Content::kDatabase && highest < 0) unranked.push_back(&file);
  }
  // Each capture range of a session makes a file with the same pids. Processes in separate
  // containers also share pids, but their times overlap.
  using Windows = std::vector<const FoundFile*>;
  std::map<std::vector<std::int64_t>, std::vector<Windows>> sessions_by_pids;
  for (FoundFile* const file : unranked) {
    std::vector<std::int64_t> pids;
    pids.reserve(file->origin.processes.size());
    for (const Origin::Process& process : file->origin.processes) pids.push_back(process.pid);
    std::vector<Windows>& sessions = sessions_by_pids[pids];
    const auto own = std::ranges::find_if(sessions, [&](const Windows& windows) {
      return std::ranges::none_of(windows, [&](const FoundFile* other) {
        return other->origin.time.shared_with(file->origin.time) > 0;
      });
    });
    if (own != sessions.end()) {
      file->first_rank = own->front()->first_rank;
      own->push_back(file);
      continue;
    }
    // An unreadable database still uses up one rank.
    file->first_rank = std::exchange(next, next + std::max<std::int64_t>(1, std::ssize(pids)));
    if (!pids.empty()) sessions.push_back({file});
  }
  if (next > 1) return;
  for (FoundFile* const file : unranked) file->first_rank.reset();
}

}  // namespace tracewick::readers
