#include "trace/losses.hpp"

#include "trace/text.hpp"

namespace tracewick::trace {

void Losses::add_stored(std::string_view kind, std::uint64_t count) {
  if (count != 0) counts_[valid_utf8(kind)] += count;
}

void Losses::merge(const Losses& other) {
  for (const auto& [kind, count] : other.counts_) counts_[kind] += count;
}

std::uint64_t Losses::count(DeclaredLoss loss) const {
  const auto found = counts_.find(loss.kind);
  return found == counts_.end() ? 0 : found->second;
}

std::string_view meaning_of_loss(std::string_view kind) {
  const auto* found = std::ranges::find(kLossKinds, kind, &LossKind::kind);
  return found == kLossKinds.end() ? "of a kind that a newer tracewick explains" : found->meaning;
}

}  // namespace tracewick::trace
