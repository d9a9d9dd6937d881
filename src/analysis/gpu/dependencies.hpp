#pragma once

#include "analysis/gpu/timeline.hpp"

namespace tracewick::analysis::gpu {

/// Which device work a host call or another stream was waiting for. Kineto's `cuda_sync` notes
/// name the stream and the event. Without them, it is the work that ended last before the wait did.
class Dependencies {
 public:
  explicit Dependencies(const Timeline& timeline);

  /// The work that held up the call, if any did.
  [[nodiscard]] const Work* awaited_by(const WaitCall& call) const;
  /// The last to end of the work on other streams that `item` had to wait for.
  [[nodiscard]] const Work* awaited_by(const Work& item) const;

  /// Of the work that was issued before `issued` and had ended by `ended`, the last to end.
  [[nodiscard]] const Work* last_to_end(Nanos issued, Nanos ended, std::uint32_t but_stream) const;

 private:
  [[nodiscard]] const SyncNote* note_of(const WaitCall& call) const;
  [[nodiscard]] const Work* noted_work(const SyncNote& note, Nanos called) const;

  const Timeline& timeline_;
};

}  // namespace tracewick::analysis::gpu
