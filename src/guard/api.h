#pragma once

// What the torch adapter and Python may ask of the guard. Plain C types, because the adapter is
// built by the user's compiler. Every function may be called from any thread, and throws nothing.

// NOLINTBEGIN(modernize-*): C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define TW_GUARD_NOEXCEPT noexcept
#else
#define TW_GUARD_NOEXCEPT
#endif
#pragma GCC visibility push(default)

/// Where extensions are recorded.
typedef struct {
  uint32_t (*begin_span)(const char* name);
  void (*end_span)(uint32_t span);
} tw_guard_trace;

/// A c10d store, called from one thread at a time. A function returns false if the store is lost.
typedef struct {
  void* context;
  bool (*add)(void* context, const char* key, int64_t amount, int64_t* sum);
  bool (*set)(void* context, const char* key, const char* value, bool only_if_missing);
  bool (*has_all)(void* context, const char* const* keys, size_t count, bool* found);
  bool (*get)(void* context, const char* const* keys, size_t count,
              void (*take)(void* values, const char* bytes, size_t size), void* values);
  void (*release)(void* context);
} tw_guard_store;

/// Starts guarding a job. Later groups belong to it.
void tw_guard_connect(tw_guard_store store, int rank, tw_guard_trace trace) TW_GUARD_NOEXCEPT;
/// Releases the store. Collectives that are still in flight time out as before.
void tw_guard_disconnect(void) TW_GUARD_NOEXCEPT;

/// One back end of a process group.
typedef struct tw_guard_group tw_guard_group;

typedef struct {
  const char* key;    ///< The same on every member.
  const char* label;  ///< Shown in messages.
  const int* ranks;
  size_t size;
  bool is_gloo;
  int64_t cap_ns;
  double fudge_percent;
  void* context;
  int64_t (*timeout_ms)(void* context);
  /// Fails what is in flight. Until it returns, `tw_guard_finished` blocks.
  void (*expire)(void* context, const char* reason);
} tw_guard_membership;

/// Null if it cannot be guarded.
tw_guard_group* tw_guard_join(const tw_guard_membership* membership) TW_GUARD_NOEXCEPT;
void tw_guard_leave(tw_guard_group* group) TW_GUARD_NOEXCEPT;

/// The time-out to give the back end in place of the user's, or 0 to leave it alone.
int64_t tw_guard_backstop_ms(tw_guard_group* group, int64_t timeout_ms) TW_GUARD_NOEXCEPT;
/// `name` must outlive the group.
uint64_t tw_guard_issued(tw_guard_group* group, const char* name, bool is_rooted,
                         int64_t timeout_ms) TW_GUARD_NOEXCEPT;
/// `by_worker` says that the caller is the Gloo thread that ran the collective. That thread now
/// runs the job's callbacks, and `tw_guard_callbacks_returned` must follow.
void tw_guard_finished(tw_guard_group* group, uint64_t number, bool by_worker) TW_GUARD_NOEXCEPT;
void tw_guard_callbacks_returned(tw_guard_group* group) TW_GUARD_NOEXCEPT;

/// `what` is empty when no thread compiles any longer.
void tw_guard_compiling(const char* what) TW_GUARD_NOEXCEPT;
void tw_guard_saved(double nanoseconds, const char* what) TW_GUARD_NOEXCEPT;
void tw_guard_say_once(const char* line) TW_GUARD_NOEXCEPT;

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
