#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "trace/history.hpp"

namespace tracewick::analysis {

/// A function of the user's that first runs in mid-run and then keeps recurring, however rarely.
/// Its own times reveal this even where the noise of whole steps hides it.
struct NewWork {
  std::size_t row = 0;        ///< The first row that has the function.
  double time_of_a_step = 0;  ///< Its mean time per step from that row on.
  bool is_sudden = false;     ///< It is in every later row, and has its full cost at once.
};

/// Returns the costliest new work. All the rows must have steps.
std::optional<NewWork> find_new_work(std::span<const trace::Stretch> rows,
                                     std::span<const trace::Name> names);

}  // namespace tracewick::analysis
