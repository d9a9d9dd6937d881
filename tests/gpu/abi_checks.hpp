#pragma once

// Compile-time comparisons of our declarations with a vendor's.

#include <cstddef>
#include <type_traits>

#include "sources/gpu/library.hpp"

namespace fake {

/// Handles are pointers or 64-bit structures, and enumerations are numbers.
template <typename Ours, typename Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_void_v<Ours> || std::is_void_v<Theirs>) {
    return std::is_same_v<Ours, Theirs>;
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  }
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool called_alike(const tracewick::gpu::Function<OurResult(Ours...)>* /*ours*/,
                            TheirResult (* /*theirs*/)(Theirs...)) {
  return passed_alike<OurResult, TheirResult>() && (passed_alike<Ours, Theirs>() && ...);
}

}  // namespace fake

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(static_cast<Ours*>(nullptr)->ours) ==        \
                    sizeof(static_cast<Theirs*>(nullptr)->theirs))
#define SAME_OFFSET(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_FUNCTION(Api, name)                                                     \
  static_assert(fake::called_alike(static_cast<const decltype(Api::name)*>(nullptr), \
                                   static_cast<decltype(&::name)>(nullptr)))
// NOLINTEND(bugprone-macro-parentheses)
