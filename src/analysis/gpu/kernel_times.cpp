#include "analysis/gpu/kernel_times.hpp"

#include <cmath>

#include "analysis/gpu/explanation.hpp"
#include "analysis/gpu/kernel_class.hpp"

namespace tracewick::analysis::gpu {

namespace {

struct KernelClassRow {
  std::string class_;
  std::int64_t calls = 0;
  Nanos total_ns = 0, p50_ns = 0, p95_ns = 0, max_ns = 0;
  TRACEWICK_FIELDS(class_, calls, total_ns, p50_ns, p95_ns, max_ns)
};

struct KernelRow {
  std::string name;
  KernelClassRow times;
  TRACEWICK_FIELDS(name, times)
};

struct GpuCopyRow {
  std::string name;
  std::int64_t calls = 0;
  Nanos total_ns = 0;
  Number bytes, bytes_per_second;
  bool pageable = false;
  TRACEWICK_FIELDS(name, calls, total_ns, bytes, bytes_per_second, pageable)
};

KernelClassRow row_for(std::string_view label, const Distribution& times) {
  return {.class_ = std::string(label),
          .calls = times.count(),
          .total_ns = times.total(),
          .p50_ns = times.percentile(50).value_or(0),
          .p95_ns = times.percentile(95).value_or(0),
          .max_ns = times.percentile(100).value_or(0)};
}

}  // namespace

void KernelTimes::add(const Input& input) {
  const trace::Part& part = input.part;
  for (const auto& [id, calls, total, longest_or_bytes] : input.process.omissions.earlier_work) {
    const trace::Name& name = part.names[id];
    if (name.category == trace::Category::kKernel) {
      kernels[name.text].add_unseen(calls, total, std::min(longest_or_bytes, total));
    } else {
      Copies all = longest_or_bytes != 0 ? Copies{calls, total, calls, total, longest_or_bytes}
                                         : Copies{calls, total};
      trace::join(copies[name.text], all);
    }
  }
  if (input.gpu == nullptr) return;
  std::vector<Distribution*> kernels_by_id(part.names.size());
  std::vector<Copies*> copies_by_id(part.names.size());
  const auto add_one = [&](const Work& item) {
    const Nanos time = item.time.length();
    if (item.kind == WorkKind::kCopy) {
      Copies*& totals = copies_by_id[item.name];
      if (totals == nullptr) totals = &copies[part.names[item.name].text];
      const Number bytes = part.details.integer(item.detail, trace::argument::kBytes);
      Copies one = bytes ? Copies{1, time, 1, time, *bytes} : Copies{1, time};
      trace::join(*totals, one);
    } else {
      Distribution*& times = kernels_by_id[item.name];
      if (times == nullptr) times = &kernels[part.names[item.name].text];
      times->add(time);
    }
  };
  const DeviceWork& work = input.gpu->timeline.work;
  for (const Stream& stream : work.streams) std::ranges::for_each(stream.work, add_one);
  std::ranges::for_each(work.in_snapshots, add_one);
}

void KernelTimes::finish(Tables& tables) const {
  std::vector<KernelRow> by_name;
  std::map<std::string_view, Distribution> classes;
  for (const auto& [name, times] : kernels) {
    const std::string_view label = kernel_class(name);
    by_name.push_back({name, row_for(label, times)});
    classes[label].merge(times);
  }
  std::vector<KernelClassRow> by_class;
  by_class.reserve(classes.size());
  for (const auto& [label, times] : classes) by_class.push_back(row_for(label, times));

  std::vector<GpuCopyRow> by_copy;
  for (const auto& [name, totals] : copies) {
    GpuCopyRow& row = by_copy.emplace_back(GpuCopyRow{name, totals.calls, totals.total});
    row.pageable =
        trace::meaning_of({trace::Category::kMemcpy, name}).role == trace::Role::kPageableCopy;
    if (totals.sized != 0) row.bytes = totals.bytes;
    if (totals.sized_time <= 0) continue;
    row.bytes_per_second = std::llround(1e9 * static_cast<double>(totals.bytes) /
                                        static_cast<double>(totals.sized_time));
  }
  tables.emplace_back("kernels", ranked(std::move(by_name),
                                        [](const KernelRow& row) { return row.times.total_ns; }));
  tables.emplace_back("kernel_classes", ranked(std::move(by_class), &KernelClassRow::total_ns));
  tables.emplace_back("gpu_copies", ranked(std::move(by_copy), &GpuCopyRow::total_ns));
}

}  // namespace tracewick::analysis::gpu
