#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "trace/history.hpp"

namespace tracewick::analysis {

/// A function of the user's that begins in mid-run and then keeps coming, however rarely. Its own
/// times show that where the steps' noise hides it.
struct NewWork {
  std::size_t row = 0;        ///< The first that has it.
  double time_of_a_step = 0;  ///< Its mean from there on.
  bool is_sudden = false;     ///< It is in every row from there on, and costs as much at once.
};

/// The costliest, in rows that all have steps.
std::optional<NewWork> find_new_work(std::span<const trace::Stretch> rows,
                                     std::span<const trace::Name> names);

}  // namespace tracewick::analysis
