#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/ranks/lateness.hpp"
#include "analysis/ranks/profile.hpp"
#include "analysis/ranks/waits.hpp"

namespace tracewick::analysis::ranks {

/// Returns one profile for each question, wherever the parts are stored.
using Ask = std::function<std::vector<Profile>(std::span<const Question>)>;

/// Answers by reading the parts again, in parallel.
std::vector<Profile> answer_all(const trace::Trace& trace, std::span<const Question> questions);

/// The table `stragglers`. Calls `ask` at most twice: for suspects and peers, then loader workers.
Table stragglers(const Job& job, const Lateness& lateness, Histories histories, const Ask& ask);

}  // namespace tracewick::analysis::ranks
