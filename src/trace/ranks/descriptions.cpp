#include "trace/ranks/descriptions.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::trace::ranks {
namespace {

constexpr std::string_view kRanksKey = "Process Group Ranks";

/// The value of the first word that `text` contains, whatever its case and underscores.
template <typename Value, std::size_t kCount>
std::optional<Value> first_in(std::string_view text,
                              const std::array<std::pair<std::string_view, Value>, kCount>& words) {
  std::string letters = lower_case(text);
  std::erase(letters, '_');
  for (const auto& [word, value] : words) {
    if (letters.find(word) != std::string::npos) return value;
  }
  return std::nullopt;
}

}  // namespace

CollectiveKind kind_named(std::string_view name) {
  using enum CollectiveKind;
  constexpr auto kWords = std::to_array<std::pair<std::string_view, CollectiveKind>>({
      {"sendrecv", kOther},  // The kernel behind all_to_all, gather, scatter, send and recv alike.
      {"barrier", kBarrier},
      {"allreduce", kAllReduce},
      {"crossdevicereduce", kAllReduce},
      {"allgather", kAllGather},
      {"reducescatter", kReduceScatter},
      {"alltoall", kAllToAll},
      {"broadcast", kBroadcast},
      {"reduce", kReduce},
      {"gather", kGather},
      {"scatter", kScatter},
      {"send", kSend},
      {"recv", kReceive},
  });
  return first_in(name, kWords).value_or(kOther);
}

std::optional<std::int64_t> element_bytes(std::string_view type) {
  constexpr auto kWords = std::to_array<std::pair<std::string_view, std::int64_t>>({
      {"complexdouble", 16},
      {"complex<double", 16},
      {"complexfloat", 8},
      {"complex<float", 8},
      {"complex", 4},
      {"float8", 1},
      {"float4", 1},
      {"16", 2},
      {"half", 2},
      {"short", 2},
      {"double", 8},
      {"long", 8},
      {"64", 8},
      {"float", 4},
      {"int8", 1},
      {"int", 4},
      {"char", 1},
      {"byte", 1},
      {"bool", 1},
  });
  return first_in(type, kWords);
}

Describer::Describer(const Details& details, Communication& communication)
    : details_(details), groups_(communication.groups) {
  for (const Group& group : groups_) {
    remember(group, &group - groups_.data());
    if (group.ranks.size() > everyone_.size()) everyone_ = group.ranks;
  }
  has_subgroups_ = std::ranges::any_of(groups_, [this](const Group& group) {
    return group.ranks.size() > 1 && group.ranks.size() < everyone_.size();
  });
}

void Describer::describe(Collective& collective, DetailId detail, std::string_view backend) {
  collective.group = group_for(detail, backend);
  const auto name = details_.text(detail, "Collective name");
  if (!name) return;
  if (collective.kind == CollectiveKind::kOther) collective.kind = kind_named(*name);
  const std::optional<std::int64_t> width =
      element_bytes(details_.text(detail, "dtype").value_or(""));
  const auto bytes = [&](std::string_view key) -> std::optional<std::int64_t> {
    const std::int64_t count = details_.integer(detail, key).value_or(-1);
    if (!width || count < 0 || count > (std::int64_t{1} << 48U)) return std::nullopt;
    return count * *width;
  };
  collective.input_bytes = bytes("In msg nelems");
  collective.output_bytes = bytes("Out msg nelems");
  if (is_point_to_point(collective.kind)) {
    // NCCL numbers sends and receives over all peers together, so the two ends need not agree.
    collective.peer = details_.integer(
        detail, collective.kind == CollectiveKind::kSend ? "Dst Rank" : "Src Rank");
  } else {
    collective.sequence = details_.integer(detail, "Seq");
  }
}

std::uint32_t Describer::group_for(DetailId detail, std::string_view backend) {
  const std::string_view name = details_.text(detail, argument::kGroupName).value_or("");
  const std::string_view listed = details_.text(detail, kRanksKey).value_or("");
  const auto [entry, added] = known_.try_emplace({name, listed, std::string(backend)});
  if (!added) return entry->second;

  Group group{std::string(name), 0, std::string(backend), ranks_for(detail, name)};
  if (name.empty() && group.ranks.empty()) {
    // Order means nothing among calls that may belong to groups of different members.
    if (has_subgroups_) return entry->second = unknown_group();
    group.ranks = everyone_;
  }
  return entry->second = add_group(std::move(group));
}

Members Describer::ranks_for(DetailId detail, std::string_view name) const {
  const std::string_view listed = details_.text(detail, kRanksKey).value_or("");
  Members ranks(numbers_in(listed));
  // torch shortens a long list, and older releases leave the default group's empty.
  if (!ranks.empty() && listed.find("...") == std::string_view::npos) return ranks;
  if (const auto known = members_by_name_.find(name); known != members_by_name_.end()) {
    return known->second;
  }
  const std::int64_t size = details_.integer(detail, "Group size").value_or(0);
  if (listed == "[]") return strided_ranks(0, 1, size);
  return strided_ranks(details_.integer(detail, "Global rank start").value_or(-1),
                       details_.integer(detail, "Global rank stride").value_or(-1), size);
}

std::uint32_t Describer::add_group(Group group) {
  const std::uint32_t position = remember(group, groups_.size());
  if (position == groups_.size()) groups_.push_back(std::move(group));
  return position;
}

/// Returns the position of the first group that equals `group` apart from its generation.
std::uint32_t Describer::remember(const Group& group, std::size_t position) {
  if (!group.name.empty() && !group.ranks.empty()) {
    members_by_name_.try_emplace(group.name, group.ranks);
  }
  return positions_.try_emplace({group.name, 0, group.backend, group.ranks}, position)
      .first->second;
}

}  // namespace tracewick::trace::ranks
