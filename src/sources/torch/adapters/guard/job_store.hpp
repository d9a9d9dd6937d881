#pragma once

#include <cstdint>
#include <string>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "guard/api.h"
#include "sources/torch/adapters/guard/types.hpp"

namespace tracewick::guard_adapter {

/// The job's store, as guard/api.h wants it.
class JobStore {
 public:
  static tw_guard_store of(const c10d::ProcessGroup& group) {
    return {new JobStore(group.*GroupAccess::kStore), add, set, has_all, get, release};
  }

 private:
  // Older releases have no getter for `store_` or `prefix_`, and cannot clone a store.
  struct GroupAccess : c10d::ProcessGroup {
    static constexpr auto kStore = &GroupAccess::store_;
  };
  struct PrefixAccess : c10d::PrefixStore {
    static constexpr auto kPrefix = &PrefixAccess::prefix_;
  };

  /// A store with the same keys, but a connection of its own.
  // NOLINTNEXTLINE(misc-no-recursion): one level for each prefix.
  static c10::intrusive_ptr<c10d::Store> reconnect(c10d::Store& store) {
    if (auto* const prefixed = dynamic_cast<c10d::PrefixStore*>(&store)) {
      return c10::make_intrusive<c10d::PrefixStore>(prefixed->*PrefixAccess::kPrefix,
                                                    reconnect(*prefixed->getUnderlyingStore()));
    }
    const auto& server = dynamic_cast<const c10d::TCPStore&>(store);
    c10d::TCPStoreOptions options;
    options.port = server.getPort();
    options.waitWorkers = false;
    // A short time-out could lose the store for good, and a long one blocks only our thread.
    options.timeout = std::max<Millis>(server.getTimeout(), std::chrono::minutes(1));
    return c10::make_intrusive<c10d::TCPStore>(server.getHost(), options);
  }

  explicit JobStore(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {
    auto* const prefixed = dynamic_cast<c10d::PrefixStore*>(store_.get());
    const auto base = prefixed != nullptr ? prefixed->getUnderlyingNonPrefixStore() : store_;
    // The job may block its own connection with a long wait.
    needs_connection_ = base && has_type(*base, "N4c10d8TCPStoreE");
    const bool is_shareable =
        base && (has_type(*base, "N4c10d9FileStoreE") || has_type(*base, "N4c10d9HashStoreE"));
    if (!needs_connection_ && !is_shareable) store_.reset();
  }

  template <typename Action>
  static bool with(void* context, const Action& action) {
    auto& self = *static_cast<JobStore*>(context);
    if (!self.store_) return false;
    try {
      if (std::exchange(self.needs_connection_, false)) self.store_ = reconnect(*self.store_);
      action(*self.store_);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static bool add(void* context, const char* key, std::int64_t amount, std::int64_t* sum) {
    return with(context, [&](c10d::Store& store) { *sum = store.add(key, amount); });
  }
  static bool set(void* context, const char* key, const char* value, bool only_if_missing) {
    return with(context, [&](c10d::Store& store) {
      if (!only_if_missing) return store.set(key, std::string(value));
      store.compareSet(key, std::string(), std::string(value));
    });
  }
  static bool has_all(void* context, const char* const* keys, std::size_t count, bool* found) {
    return with(context, [&](c10d::Store& store) { *found = store.check({keys, keys + count}); });
  }
  static bool get(void* context, const char* const* keys, std::size_t count,
                  void (*take)(void*, const char*, std::size_t), void* values) {
    return with(context, [&](c10d::Store& store) {
      for (const auto& value : store.multiGet({keys, keys + count})) {
        take(values, reinterpret_cast<const char*>(value.data()), value.size());
      }
    });
  }
  static void release(void* context) { delete static_cast<JobStore*>(context); }

  c10::intrusive_ptr<c10d::Store> store_;
  bool needs_connection_ = false;
};

}  // namespace tracewick::guard_adapter
