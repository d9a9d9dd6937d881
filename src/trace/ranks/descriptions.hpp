#pragma once

// What the names and arguments of slices say about a collective, in Kineto's spelling.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "trace/collectives.hpp"
#include "trace/details.hpp"

namespace tracewick::trace::ranks {

/// The name of the group for calls that cannot be placed in one. They are never matched.
inline constexpr std::string_view kUnknownGroup = "(unknown)";

/// Accepts any spelling: `allreduce`, `c10d::_allgather_base_`, `ncclKernel_AllReduce_RING_LL`, ...
CollectiveKind kind_named(std::string_view name);

/// The size of a type such as `float`, `c10::BFloat16` or `Long`.
std::optional<std::int64_t> element_bytes(std::string_view type);

/// Fills in collectives from arguments, and adds the groups that they name.
class Describer {
 public:
  Describer(const Details& details, Communication& communication);

  /// `detail` holds the arguments of a `record_param_comms` or of a kernel, and may be empty.
  void describe(Collective& collective, DetailId detail, std::string_view backend);
  std::uint32_t unknown_group() { return add_group({std::string(kUnknownGroup)}); }

 private:
  std::uint32_t group_for(DetailId detail, std::string_view backend);
  [[nodiscard]] Members ranks_for(DetailId detail, std::string_view name) const;
  std::uint32_t add_group(Group group);
  std::uint32_t remember(const Group& group, std::size_t position);

  const Details& details_;
  std::vector<Group>& groups_;
  std::map<Group, std::uint32_t> positions_;
  std::map<std::string, Members, std::less<>> members_by_name_;
  Members everyone_;
  bool has_subgroups_ = false;
  std::map<std::tuple<std::string_view, std::string_view, std::string>, std::uint32_t> known_;
};

}  // namespace tracewick::trace::ranks
