#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/ranks/lateness.hpp"
#include "analysis/ranks/profile.hpp"
#include "analysis/ranks/waits.hpp"

namespace tracewick::analysis::ranks {

/// Gives one profile for each question, from wherever the parts are.
using Ask = std::function<std::vector<Profile>(std::span<const Question>)>;

/// Answers by opening each part in question again, side by side.
std::vector<Profile> answer_all(const trace::Trace& trace, std::span<const Question> questions);

/// `stragglers`. It asks at most twice: about suspects and their peers, then about loaders'
/// workers.
Table stragglers(const Job& job, const Lateness& lateness, Histories histories, const Ask& ask);

}  // namespace tracewick::analysis::ranks
