#include "analysis/gpu/kernel_times.hpp"

#include <cmath>
#include <utility>

#include "analysis/gpu/kernel_class.hpp"

namespace tracewick::analysis::gpu {

KernelTimes::Copies& KernelTimes::Copies::operator+=(const Copies& other) {
  calls += other.calls;
  total += other.total;
  bytes += other.bytes;
  if (other.sized_time) sized_time = sized_time.value_or(0) + *other.sized_time;
  return *this;
}

void KernelTimes::add(const trace::Part& part, const DeviceWork& work) {
  std::vector<Distribution*> kernels(part.names.size());
  std::vector<Copies*> copies(part.names.size());
  for (const Stream& stream : work.streams) {
    for (const Work& item : stream.work) {
      const Nanos time = item.time.length();
      if (item.kind == WorkKind::kCopy) {
        Copies*& totals = copies[item.name];
        if (totals == nullptr) totals = &copies_[part.names[item.name].text];
        const auto bytes = part.details.integer(item.detail, trace::argument::kBytes);
        *totals += {1, time, bytes.value_or(0), bytes ? std::optional(time) : std::nullopt};
      } else {
        Distribution*& times = kernels[item.name];
        if (times == nullptr) times = &kernels_[part.names[item.name].text];
        times->add(time);
      }
    }
  }
}

void KernelTimes::merge(const KernelTimes& other) {
  for (const auto& [name, times] : other.kernels_) kernels_[name].merge(times);
  for (const auto& [name, totals] : other.copies_) copies_[name] += totals;
}

void KernelTimes::append_to(Tables& tables) const {
  Table kernels{"kernels", {"name", "class", "calls", "total_ns", "p50_ns", "p95_ns", "max_ns"}};
  Table classes{"kernel_classes", {"class", "calls", "total_ns", "p50_ns", "p95_ns", "max_ns"}};
  const auto add_row = [](Table& table, const Distribution& times, const auto&... key) {
    table.add(key..., times.count(), times.total(), times.percentile(50), times.percentile(95),
              times.percentile(100));
  };
  std::map<std::string_view, Distribution> by_class;
  for (const auto& [name, times] : kernels_) {
    const std::string_view label = kernel_class(name);
    add_row(kernels, times, name, label);
    by_class[label].merge(times);
  }
  for (const auto& [label, times] : by_class) add_row(classes, times, label);

  Table copies{"gpu_copies", {"name", "calls", "total_ns", "bytes", "bytes_per_second"}};
  for (const auto& [name, totals] : copies_) {
    std::optional<std::int64_t> speed;
    if (const Nanos time = totals.sized_time.value_or(0); time > 0) {
      speed = std::llround(1e9 * static_cast<double>(totals.bytes) / static_cast<double>(time));
    }
    copies.add(name, totals.calls, totals.total,
               totals.sized_time ? std::optional(totals.bytes) : std::nullopt, speed);
  }
  for (Table* table : {&kernels, &classes, &copies}) {
    table->rank_by("total_ns");
    tables.push_back(std::move(*table));
  }
}

}  // namespace tracewick::analysis::gpu
