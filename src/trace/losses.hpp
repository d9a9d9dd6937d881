#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

#include "trace/fields.hpp"
#include "trace/loss_kinds.hpp"

namespace tracewick::trace {

/// A literal that does not compile unless `kLossKinds` declares it.
struct DeclaredLoss {
  // NOLINTNEXTLINE(google-explicit-constructor): call sites pass the literal.
  consteval DeclaredLoss(const char* literal) : kind(literal) {
    if (std::ranges::find(kLossKinds, kind, &LossKind::kind) == kLossKinds.end()) {
      throw std::logic_error("declare this kind in trace/loss_kinds.hpp");
    }
  }
  std::string_view kind;
};

class Losses {
 public:
  using Counts = std::map<std::string, std::uint64_t, std::less<>>;

  void add(DeclaredLoss loss, std::uint64_t count = 1) { add_stored(loss.kind, count); }
  /// For a kind read from a file, which a newer release may have written.
  void add_stored(std::string_view kind, std::uint64_t count);
  void merge(const Losses& other);

  [[nodiscard]] std::uint64_t count(DeclaredLoss loss) const;
  [[nodiscard]] const Counts& counts() const { return counts_; }

  TRACEWICK_FIELDS(counts_)

 private:
  Counts counts_;
};

std::string_view meaning_of_loss(std::string_view kind);

}  // namespace tracewick::trace
