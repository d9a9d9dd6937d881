#include "recorder/site_table.hpp"

#include <tuple>
#include <utility>

#include "trace/stack_summary.hpp"

namespace tracewick::recorder {
namespace {

using format::SampledSite;
using format::SiteKey;

constexpr std::size_t kSites = std::tuple_size_v<decltype(format::SampleFigures::sites)>;
static_assert(std::tuple_size_v<decltype(SiteKey::frames)> == trace::kMostSiteFrames);

/// As a table fills up, new sites keep less: first only the innermost line, then no names.
SiteKey coarse_enough(SiteKey key, std::size_t used) {
  constexpr std::size_t kSitesWithAllLines = kSites / 2;
  constexpr std::size_t kSitesWithNames = kSites * 7 / 8;
  if (used >= kSitesWithAllLines) {
    key.callee = 0;
    key.other.line = 0;
    for (std::size_t at = 1; at < key.frames.size(); ++at) {
      if (key.frames[at].name != 0) key.frames[at - 1].line = 0;
    }
  }
  if (used >= kSitesWithNames)
    key = {.context = key.context, .within = key.within, .state = key.state};
  return used >= kSites - 1 ? SiteKey{} : key;
}

void add_clocks(format::ThreadClocks& sum, const format::ThreadClocks& more) {
  using Clocks = format::ThreadClocks;
  for (const auto clock :
       {&Clocks::wall_ns, &Clocks::cpu_ns, &Clocks::runnable_ns, &Clocks::throttled_ns,
        &Clocks::stopped_ns, &Clocks::other_threads_cpu_ns})
    sum.*clock += more.*clock;
}

}  // namespace

void SiteTable::begin(format::Chunk& chunk) {
  const std::scoped_lock lock(mutex_);
  figures_ = &format::begin_in_place<format::Samples, format::SampleFigures>(chunk);
  figures().of_steps = has_steps_ ? 1 : 0;
}

void SiteTable::add(const SiteKey& key, std::uint32_t other_tid, std::int64_t time_ns) {
  const std::scoped_lock lock(mutex_);
  SampledSite& site = pending_[pending_.contains(key) ? key : coarse_enough(key, pending_.size())];
  site.other_tid = other_tid;
  site.time_ns += time_ns;
  ++site.samples;
}

void SiteTable::add(const format::ThreadClocks& clocks) {
  const std::scoped_lock lock(mutex_);
  add_clocks(pending_clocks_, clocks);
  if (!has_steps_) store_pending(nullptr);
}

void SiteTable::end_step(const StepCounter::Ended& step, bool is_steady) {
  const std::scoped_lock lock(mutex_);
  has_steps_ = true;
  if (!has_begun()) return;
  format::SampleFigures& all = figures();
  if (step.is_first) {
    all.of_steps = 1;
    all.steps = all.slow_steps = 0;
    clear_sums();
  }
  if (!is_steady || step.is_first) {
    pending_.clear();
    pending_clocks_ = {};
    return;
  }
  // As in the report, a step is slow from 1.5 times the usual time.
  const bool is_slow = step.usual.count() != 0 && 2 * step.length >= 3 * step.usual;
  all.steps += step.count;
  all.slow_steps += is_slow ? step.count : 0;
  if (pending_clocks_.wall_ns != 0) store_pending(is_slow ? &step : nullptr);
}

void SiteTable::start_anew() {
  const std::scoped_lock lock(mutex_);
  if (has_begun()) clear_sums();
}

void SiteTable::clear_sums() {
  figures().clocks = {};
  figures().sites = {};
  stored_.clear();
}

SampledSite& SiteTable::site_for(SiteKey key) {
  if (!stored_.contains(key)) key = coarse_enough(key, stored_.size());
  SampledSite*& site = stored_[key];
  if (site == nullptr) {
    site = &figures().sites[stored_.size() - 1];
    site->key = key;
  }
  return *site;
}

void SiteTable::store_pending(const StepCounter::Ended* slow_step) {
  add_clocks(figures().clocks, std::exchange(pending_clocks_, {}));
  for (const auto& [key, more] : std::exchange(pending_, {})) {
    SampledSite& site = site_for(key);
    site.other_tid = more.other_tid;
    site.time_ns += more.time_ns;
    site.samples += more.samples;
    if (slow_step == nullptr) continue;
    site.slow_ns += more.time_ns;
    if (!trace::makes_step_slow(more.time_ns, slow_step->usual.count())) continue;
    const std::uint32_t gap = static_cast<std::uint32_t>(slow_step->number) - site.last_run;
    if (site.runs != 0) site.least_gap = site.runs == 1 ? gap : std::min(gap, site.least_gap);
    site.last_run += gap;
    if (site.runs++ == 0) site.first_run = site.last_run;
  }
}

}  // namespace tracewick::recorder
