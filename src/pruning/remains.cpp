#include "pruning/remains.hpp"

#include "readers/wick/process_file.hpp"
#include "trace/error.hpp"

namespace tracewick::pruning {

void Remains::merge(const Remains& other) {
  for (const auto& [name, more] : other.names) {
    OfName& sum = names[name];
    sum.totals += more.totals;
    sum.was_muted |= more.was_muted;
  }
  losses.merge(other.losses);
}

std::unique_ptr<trace::Part> open_recording(const std::filesystem::path& path,
                                            readers::wick::Depth depth) {
  trace::Progress unseen;
  return readers::wick::sources_for({&path, 1}, depth).front().open(1, unseen);
}

Remains read_totals(const std::filesystem::path& path) {
  const std::unique_ptr<trace::Part> part = open_recording(path, readers::wick::Depth::kWhole);
  Remains remains;
  for (const trace::Process& process : part->processes) {
    const auto all = analysis::whole_run_totals(process, analysis::sweep_host(*part, process));
    for (trace::NameId id = 0; id < all.size(); ++id) {
      if (all[id].calls != 0 || all[id].total != 0)
        remains.names[part->names[id]].totals += all[id];
    }
    for (const trace::NameId id : process.omissions.muted) {
      remains.names[part->names[id]].was_muted = true;
    }
  }
  remains.losses.merge(part->all_losses());
  return remains;
}

Remains without_totals(const std::filesystem::path& path) {
  Remains remains;
  remains.losses.add("processes_dropped");
  remains.losses.add("totals_incomplete");  // This marks the other helpers' totals as partial.
  try {
    if (const auto header = readers::wick::ProcessFile(path).header()) {
      for (const format::LossCounter& loss : header->losses) {
        remains.losses.add_stored(loss.kind.view(), loss.count);
      }
    }
  } catch (const trace::FileError&) {
    remains.losses.add("unreadable_files");
  }
  return remains;
}

}  // namespace tracewick::pruning
