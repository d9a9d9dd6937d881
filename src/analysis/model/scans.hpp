#pragma once

#include <vector>

#include "analysis/model/phase_timeline.hpp"

namespace tracewick::analysis::model {

/// The device work that one call launched, communication aside.
struct Launched {
  Nanos time = 0;
  Nanos computing = 0;  ///< Without copies and memsets.
  bool uses_tf32 = false;
};

/// What the analyses of the model share.
struct Scans {
  static bool have_torch(const Input& input);
  explicit Scans(const Input& input);

  /// For a call of a GPU's API.
  [[nodiscard]] Launched launched_by(const trace::Slice& call) const;

  PhaseTimeline phases;
  const trace::gpu::Launches* launches = nullptr;  ///< Null without a GPU.
  std::vector<Launched> launched;                  ///< By position in `launches->list`.
};

/// The loop's thread comes first.
std::vector<const trace::Track*> threads_of(const trace::Process& process);

}  // namespace tracewick::analysis::model
