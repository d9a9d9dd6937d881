#pragma once

#include <algorithm>
#include <span>

#include "format/ledger.hpp"
#include "readers/wick/allocations.hpp"
#include "trace/allocation_site.hpp"

namespace tracewick::readers::memory {

/// Runs another tool's allocations through the recorder's own ledger.
class Replay final : format::Ledger::Store {
 public:
  /// Sizes are clamped to this, so that a damaged file cannot overflow a sum.
  static constexpr std::int64_t kLargestBlock = std::int64_t{1} << 40U;

  /// The site's positions index `stack`. The stack's ids refer to the names given to `resolve`.
  static format::HolderKey key_of(const trace::AllocationSite& site,
                                  std::span<const trace::SiteFrame> stack) {
    const auto id_at = [stack](std::optional<std::size_t> at) {
      return at ? stack[*at].name + 1 : 0;
    };
    format::HolderKey key{.module = id_at(site.module()),
                          .operation = id_at(site.operation()),
                          .category = static_cast<format::HolderCategory>(site.category()),
                          .phase = static_cast<std::uint8_t>(site.phase())};
    std::ranges::transform(site.users(), key.frames.begin(), [&](std::size_t at) {
      return format::SiteFrame{id_at(at), stack[at].line};
    });
    return key;
  }

  /// Flips the sign bit, because the ledger reads 0 as "no time".
  static format::Ticks ticks_of(trace::Nanos time) {
    return static_cast<format::Ticks>(time) ^ kSign;
  }

  [[nodiscard]] trace::Memory resolve(const trace::Names& names) const {
    return records_.resolve(
        [](format::Ticks time) { return static_cast<trace::Nanos>(time ^ kSign); },
        [&names](format::NameId id) { return names[id - 1]; });
  }

  format::Ledger ledger{*this};

 private:
  static constexpr format::Ticks kSign = format::Ticks{1} << 63U;

  format::AccountFigures* new_account(std::uint32_t number) override {
    format::AccountFigures& figures = records_.accounts[number];
    figures.peak_time = kSign;
    return &figures;
  }
  format::HolderFigures* new_holder() override { return &records_.holders.emplace_back(); }

  wick::AllocationRecords records_;
};

}  // namespace tracewick::readers::memory
