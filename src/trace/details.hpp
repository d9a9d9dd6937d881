#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tracewick::trace {

/// The arguments that analyses look for, spelled as Kineto spells them today.
namespace argument {
inline constexpr std::string_view kInputDims = "Input Dims";   // A list: [[2,16],[]]
inline constexpr std::string_view kInputTypes = "Input type";  // A list: ["float","Scalar"]
inline constexpr std::string_view kInputValues =
    "Concrete Inputs";  // A list: ["","[2, 2]","False"]
inline constexpr std::string_view kSequence = "Sequence number";
inline constexpr std::string_view kKernel = "kernel";  // The kernel that a HIP call launches.
inline constexpr std::string_view kModule = "module";  // Our own key: the called module's path.
inline constexpr std::string_view kBytes = "bytes";    // The size of a copy, memset or NCCL call.
inline constexpr std::string_view kGroupName = "Process Group Name";
}  // namespace argument

struct Argument {
  enum class Type : std::uint8_t {
    kText,
    kLiteral,  ///< A number, a boolean or a list, in compact JSON spelling.
  };
  std::string key;
  std::string value;
  Type type = Type::kText;

  friend auto operator<=>(const Argument&, const Argument&) = default;
};

inline Argument literal(std::string_view key, std::string value) {
  return {std::string(key), std::move(value), Argument::Type::kLiteral};
}

using Arguments = std::vector<Argument>;
using DetailId = std::uint32_t;
inline constexpr DetailId kNoDetail = 0;

/// Each distinct set of arguments once, as valid UTF-8. Ids count up from `kNoDetail`.
class Details {
 public:
  Details() { intern({}); }
  Details(Details&&) = default;
  Details& operator=(Details&&) = default;
  Details(const Details&) = delete;
  Details& operator=(const Details&) = delete;
  ~Details() = default;

  DetailId intern(Arguments arguments);
  const Arguments& operator[](DetailId id) const { return *by_id_[id]; }
  [[nodiscard]] std::size_t size() const { return by_id_.size(); }

  [[nodiscard]] std::optional<std::string_view> text(DetailId id, std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(DetailId id, std::string_view key) const;

 private:
  std::map<Arguments, DetailId> ids_;
  std::vector<const Arguments*> by_id_;
};

}  // namespace tracewick::trace
