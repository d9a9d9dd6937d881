#pragma once

#include <pthread.h>

#include <list>
#include <memory>
#include <mutex>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>

#include "sources/torch/adapters/guard/guarded_backend.hpp"

namespace tracewick::guard_adapter {

/// Finds the guarded back end for a call. Torch does not say when a group is destroyed, so each
/// search drops the entries of dead groups.
class GuardedGroups {
 public:
  static GuardedGroups& instance() {
    // A forked child starts afresh: it has none of the groups' threads, and our lock may be held.
    static GuardedGroups* groups = [] {
      pthread_atfork(nullptr, nullptr, [] { groups = new GuardedGroups; });
      return new GuardedGroups;
    }();
    return *groups;
  }

  void add(const c10::intrusive_ptr<c10d::ProcessGroup>& group, c10::DeviceType device_type,
           std::shared_ptr<GuardedBackend> backend) {
    const std::scoped_lock lock(mutex_);
    entries_.push_back(
        {c10::weak_intrusive_ptr<c10d::ProcessGroup>(group), device_type, std::move(backend)});
  }

  /// Null if it is not guarded.
  std::shared_ptr<GuardedBackend> find(const c10d::ProcessGroup* group,
                                       c10::DeviceType device_type) {
    std::list<Entry> gone;  // Destroyed after the lock is released.
    std::shared_ptr<GuardedBackend> found;
    const std::scoped_lock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (entry->group.expired()) {
        gone.splice(gone.end(), entries_, entry);
      } else if (entry->group._unsafe_get_target() == group && entry->device_type == device_type) {
        found = entry->backend;
      }
    }
    return found;
  }

  void drop_destroyed() { find(nullptr, c10::kCPU); }

 private:
  struct Entry {
    /// Keeps the address from being used again, but none of the group's back ends alive.
    c10::weak_intrusive_ptr<c10d::ProcessGroup> group;
    c10::DeviceType device_type;
    std::shared_ptr<GuardedBackend> backend;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace tracewick::guard_adapter
