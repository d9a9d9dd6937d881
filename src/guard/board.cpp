#include "guard/board.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace tracewick::guard {
namespace {

constexpr std::size_t kSmallGroup = 64;
constexpr std::int64_t kRollCallers = 16;
constexpr std::size_t kLongestText = 400;

std::string status_key(int rank) { return "tracewick/rank/" + std::to_string(rank); }
std::string group_key(const std::string& group, const std::string& part) {
  return "tracewick/group/" + group + "/" + part;
}
std::string counter_key(const std::string& group, std::size_t hop) {
  return group_key(group, "compiled" + std::to_string(hop));
}

/// Other ranks' text goes to our terminal, and a line break would end a field.
std::string one_line(std::string text) {
  text.resize(std::min(text.size(), kLongestText));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string encode(const Status& status) {
  std::string text = one_line(status.doing) + "\n";
  for (const auto& [group, count] : status.issued) {
    text += std::to_string(count) + " " + group + "\n";
  }
  return text;
}

Status decode(const std::string& text) {
  Status status;
  std::istringstream lines(text);
  std::getline(lines, status.doing);
  status.doing = one_line(status.doing);
  std::uint64_t count = 0;
  for (std::string group; lines >> count && std::getline(lines.ignore(), group);) {
    status.issued[group] = count;
  }
  return status;
}

Millis counter_value(const std::string& digits) {
  std::int64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return Millis(std::max<std::int64_t>(value, 0));
}

}  // namespace

template <typename Action>
void Board::attempt(const Action& action) {
  const std::scoped_lock lock(mutex_);
  try {
    if (store_ && !closed_) action();
  } catch (const std::exception&) {
    lost_ = true;  // Permanent: a late reply would answer the wrong request.
  }
  if (lost_ || closed_) store_.reset();
}

void Board::publish(const Status& status) {
  attempt([&] { store_->set(status_key(rank_), encode(status)); });
}

void Board::publish(const std::string& group, const Progress& more) {
  attempt([&] {
    store_->set(group_key(group, "source"), one_line(more.source));
    for (std::size_t hop = 0; hop < kHops; ++hop) {
      if (more.compiled[hop] > Millis::zero()) {
        store_->add(counter_key(group, hop), more.compiled[hop].count());
      }
    }
  });
}

std::optional<Progress> Board::read(const std::string& group) {
  std::optional<Progress> progress;
  attempt([&] {
    std::vector<std::string> keys(kHops + 1, group_key(group, "source"));
    for (std::size_t hop = 0; hop < kHops; ++hop) keys[hop] = counter_key(group, hop);
    if (prepared_.insert(group).second && !store_->has_all(keys)) {
      for (const std::string& key : keys) store_->set_if_missing(key, "0");
    }
    const std::vector<std::string> values = store_->get(keys);
    Progress found{.source = one_line(values.at(kHops))};
    for (std::size_t hop = 0; hop < kHops; ++hop) found.compiled[hop] = counter_value(values[hop]);
    progress = std::move(found);
  });
  return progress;
}

/// A store cannot list missing keys, and `get` would wait for them. So this bisects the keys.
void Board::fetch(std::span<const std::string> keys, std::span<std::optional<Status>> statuses) {
  if (store_->has_all(keys)) {
    const std::vector<std::string> values = store_->get(keys);
    for (std::size_t at = 0; at < keys.size(); ++at) statuses[at] = decode(values.at(at));
  } else if (const std::size_t half = keys.size() / 2; half > 0) {
    fetch(keys.first(half), statuses.first(half));
    fetch(keys.subspan(half), statuses.subspan(half));
  }
}

std::optional<Roll> Board::call_roll(const std::string& group, std::uint64_t collective,
                                     std::span<const int> ranks) {
  std::optional<Roll> roll;
  attempt([&] {
    if (ranks.size() > kSmallGroup) {
      // The key includes the minute, so a job restarted on the same store counts from zero.
      const auto minute =
          std::chrono::system_clock::now().time_since_epoch() / std::chrono::minutes(1);
      const std::string tickets =
          "roll/" + std::to_string(collective) + "/" + std::to_string(minute);
      if (store_->add(group_key(group, tickets), 1) > kRollCallers) return;
    }
    std::vector<std::string> keys(ranks.size());
    std::ranges::transform(ranks, keys.begin(), status_key);
    Roll found(ranks.size());
    fetch(keys, found);
    roll = std::move(found);
  });
  return roll;
}

void Board::close() {
  closed_ = true;
  const std::unique_lock lock(mutex_, std::chrono::seconds(1));
  if (lock.owns_lock()) store_.reset();
}

}  // namespace tracewick::guard
