#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "readers/chrome/event.hpp"
#include "readers/imported/draft.hpp"
#include "readers/imported/hash_table.hpp"

namespace tracewick::readers::chrome {

/// What one distinct set of arguments means.
struct Meaning {
  trace::DetailId detail = trace::kNoDetail;
  std::uint8_t flags = 0;
  bool on_device = false;
  bool is_synthetic = false;  ///< Our exporter added the event only for viewers.
  std::optional<std::int64_t> home_tid;
  std::optional<std::int64_t> rank;
};

/// Decodes each distinct set of arguments once, within a memory budget.
class ArgumentCache {
 public:
  explicit ArgumentCache(imported::Draft& draft) : draft_(draft) {}

  /// Valid until the next call.
  const Meaning& of(const Event& event, trace::NameId name) {
    if (event.args_hash == 0) return none_;
    const Meaning* const known = known_.find(event.args_hash);
    return known != nullptr ? *known : decode(event, name);
  }

  /// The arguments of a span's begin, together with those of its end.
  trace::DetailId joined(trace::DetailId begin, trace::DetailId end, trace::NameId name);

 private:
  const Meaning& decode(const Event& event, trace::NameId name);
  bool has_room(trace::NameId name);
  trace::DetailId intern(trace::Arguments arguments, trace::NameId name);

  imported::Draft& draft_;
  json::Tokenizer tokenizer_;
  imported::HashTable<Meaning> known_;
  Meaning none_;
  Meaning unkept_;  ///< For the latest arguments that exceeded the budget.
  std::size_t bytes_ = 0;
  std::vector<std::size_t> bytes_by_name_;
};

}  // namespace tracewick::readers::chrome
