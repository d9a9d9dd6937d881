#include "pruning/prune.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "format/identity.hpp"
#include "pruning/totals_file.hpp"
#include "readers/wick/process_file.hpp"
#include "readers/wick/wick.hpp"

namespace tracewick::pruning {
namespace {

namespace fs = std::filesystem;
using readers::wick::Depth;

struct Helper {
  fs::path path;
  std::uint64_t bytes = 0;
  bool is_evidence = false;  ///< It died, or holds a snapshot.
  format::FileHeader header{};
};

std::unique_ptr<trace::Part> open(const fs::path& path, Depth depth) {
  trace::Progress unseen;
  return readers::wick::sources_for({&path, 1}, depth).front().open(1, unseen);
}

std::optional<Helper> ended_helper(const fs::path& path, const format::ProcessIdentity& here) {
  const readers::wick::ProcessFile file(path);
  const std::optional<format::FileHeader> header = file.header();
  if (!header || header->process.pid == 0) return std::nullopt;
  // Being marked as ended is not enough: a process may still be writing on its way out.
  const format::ProcessIdentity& there = header->process;
  if (there.boot_id.view() != here.boot_id.view() || there.pid_namespace != here.pid_namespace ||
      format::start_time_of(there.pid) == there.start_time) {
    return std::nullopt;
  }
  const std::unique_ptr<trace::Part> part = open(path, Depth::kPresent);
  if (part->processes.empty()) return std::nullopt;
  const trace::Process& process = part->processes.front();
  if (process.steps.source != trace::StepSource::kNone || !process.communication.groups.empty()) {
    return std::nullopt;
  }
  const bool is_evidence = header->ended == 0 || !process.omissions.snapshots.empty();
  return Helper{path, file.size(), is_evidence, *header};
}

void add(const fs::path& path, Remains& remains) {
  const std::unique_ptr<trace::Part> part = open(path, Depth::kWhole);
  for (const trace::Process& process : part->processes) {
    const analysis::HostSweep host = analysis::sweep_host(*part, process);
    for (trace::NameId id = 0; id < host.by_name.size(); ++id) {
      const analysis::CallTotals& totals = host.by_name[id];
      if (totals.calls != 0 || totals.total != 0) remains.names[part->names[id]].totals += totals;
    }
    for (const trace::EarlierTotals& earlier : process.omissions.earlier) {
      remains.names[part->names[earlier.name]].totals +=
          {earlier.calls, earlier.total, earlier.self};
    }
    for (const trace::NameId id : process.omissions.muted) {
      remains.names[part->names[id]].was_muted = true;
    }
  }
  remains.losses.merge(part->all_losses());
}

}  // namespace

void prune(std::span<const fs::path> files, std::uint64_t limit) {
  const format::ProcessIdentity here = format::own_identity();
  std::vector<Helper> helpers;
  std::uint64_t bytes = 0;
  for (const fs::path& path : files) {
    if (std::optional<Helper> helper = ended_helper(path, here)) {
      bytes += helper->bytes;
      helpers.push_back(std::move(*helper));
    }
  }
  if (bytes <= limit) return;
  std::ranges::sort(helpers, {}, [](const Helper& helper) {
    return std::tuple(helper.is_evidence, helper.header.first_samples[0].monotonic_ns);
  });
  // A little more than is needed, so that the totals are not rewritten for every process.
  std::size_t count = 0;
  for (; bytes > limit - (limit / 8); ++count) bytes -= helpers[count].bytes;
  helpers.resize(count);

  const fs::path folder = files.front().parent_path();
  const std::string name = "retired-" + std::string(here.boot_id.view());
  const fs::path totals = folder / (name + std::string(format::kFileSuffix));
  Remains remains;
  if (fs::exists(totals)) add(totals, remains);
  for (const Helper& helper : helpers) add(helper.path, remains);
  remains.losses.add("processes_retired", helpers.size());

  // Readers skip hidden names. Renaming is quick, so hardly any moment has both or neither.
  const fs::path scratch = folder / ("." + name);
  fs::remove_all(scratch);
  fs::create_directory(scratch);
  write_totals_file(scratch / "totals", remains, helpers.front().header);
  for (const Helper& helper : helpers) fs::rename(helper.path, scratch / helper.path.filename());
  fs::rename(scratch / "totals", totals);
  fs::remove_all(scratch);
}

}  // namespace tracewick::pruning
