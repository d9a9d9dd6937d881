#pragma once

// What a source of events may ask of the recorder. Plain C types, because the torch adapter is
// built by the user's compiler. Every function may be called from any thread, throws nothing,
// and does nothing while no recording is on.

// NOLINTBEGIN(modernize-*, performance-enum-size): C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define TW_NOEXCEPT noexcept
#else
#define TW_NOEXCEPT
#endif
#pragma GCC visibility push(default)

typedef enum {
  TW_PYTHON_CALL,
  TW_C_CALL,
  TW_OPERATOR,
  TW_ANNOTATION,
  TW_DATA_WAIT,
  TW_GARBAGE_COLLECTION,
  TW_COUNTER,
  TW_TEXT,
  TW_COMPILE,
  TW_RUNTIME_CALL,
  TW_DRIVER_CALL,
  TW_KERNEL,
  TW_COPY,
  TW_MEMSET,
  TW_DEVICE_SYNC,
} tw_category;

typedef enum { TW_STEP_OPTIMIZER, TW_STEP_PROFILER, TW_STEP_MARKED } tw_step_source;
/// How an optimiser compares with the one that stepped before it.
typedef enum {
  TW_KIN_UNKNOWN,  ///< Or it is the same one.
  TW_KIN_ALIKE,    ///< The same lines step it, and it has the same shapes or a batch of its own.
  TW_KIN_PARTNER   ///< Other lines step it, or it has the same batch or other shapes.
} tw_kinship;

typedef enum { TW_SPAN_STAGE, TW_SPAN_IMPORT, TW_SPAN_PHASE } tw_span_kind;

/// Valid for the life of the process, across recordings and forks.
typedef struct tw_name tw_name;

typedef struct {
  const char* bytes;
  size_t size;
} tw_text;

/// Takes a lock: call it once for each name, and keep the result. Never null.
tw_name* tw_intern(tw_category category, tw_text text, tw_text file, uint32_t line) TW_NOEXCEPT;
tw_text tw_name_text(const tw_name* name) TW_NOEXCEPT;
/// Whether a filter, the budget or a pause leaves this name out.
bool tw_is_muted(tw_name* name) TW_NOEXCEPT;
/// Says that this name's slices cost far less than a calibrated call. Call it before the first.
void tw_mark_cheap(tw_name* name) TW_NOEXCEPT;

/// Non-zero while recording, and different for each recording and after each fork.
uint32_t tw_epoch(void) TW_NOEXCEPT;
uint64_t tw_ticks(void) TW_NOEXCEPT;

// The thread's stack. `key` is any non-null address that matches an end to its beginning.

/// False if the name is muted.
bool tw_enter(tw_name* name, const void* key) TW_NOEXCEPT;
/// Ends the innermost slice if it has this key, and says whether it did.
bool tw_leave_innermost(const void* key) TW_NOEXCEPT;
/// Fast versions of the two above, for the usual Python call on the main thread. They call nothing.
/// On false they have done nothing, and the caller must use the full version.
bool tw_try_enter(tw_name* name, const void* key) TW_NOEXCEPT;
bool tw_try_leave(const void* key) TW_NOEXCEPT;
/// Ends the slice with this key, and any above it that missed their end. Ignores an unknown key.
void tw_leave(const void* key) TW_NOEXCEPT;

/// Called before a thread's first Python call is recorded, to `tw_adopt` its callers.
typedef void (*tw_stack_provider)(void);
void tw_set_stack_provider(tw_stack_provider provider) TW_NOEXCEPT;
/// Calls the provider now, unless the thread's callers are known. Says whether it did.
bool tw_find_callers(void) TW_NOEXCEPT;
/// Enters a call that began before the recording. Outermost first.
void tw_adopt(tw_name* name, const void* key) TW_NOEXCEPT;
/// Ends the whole stack, for a source that is about to lose sight of the thread.
void tw_forget_stack(void) TW_NOEXCEPT;
/// For greenlets. Ends the thread's slices and saves them under `from`, or drops them if that is
/// null. The slices saved under `to` begin again; if there are none, the callers are unknown.
void tw_switch_stack(const void* from, const void* to) TW_NOEXCEPT;
/// Called once on each thread in each recording, before its next Python call is recorded.
typedef void (*tw_thread_setup)(void);
void tw_set_thread_setup(tw_thread_setup setup) TW_NOEXCEPT;

typedef struct {
  tw_name* type;
  const int64_t* sizes;
  uint16_t rank;
  uint16_t members;  ///< How many of the following inputs make up this one, a list.
  bool has_values;   ///< Its sizes are its own numbers, such as a convolution's strides.
} tw_input;

/// `tw_enter` for an operator with these inputs.
bool tw_enter_with_inputs(tw_name* name, const void* key, const tw_input* inputs,
                          size_t count) TW_NOEXCEPT;
/// `tw_enter` for a module's call. `path` is null if a separate slice will name the module.
bool tw_enter_module(tw_name* name, const void* key, tw_name* path) TW_NOEXCEPT;
void tw_leave_module(void) TW_NOEXCEPT;
/// Note autograd's sequence number just after entering an operator. A forward operator needs one
/// only if `tw_wants_sequence` is true.
bool tw_wants_sequence(void) TW_NOEXCEPT;
void tw_note_sequence(int64_t number, bool is_backward) TW_NOEXCEPT;

/// A range need not nest, and any thread may end it. The token is 0 if nothing is recorded.
uint64_t tw_begin_range(tw_name* name) TW_NOEXCEPT;
void tw_end_range(uint64_t token) TW_NOEXCEPT;
void tw_instant(tw_name* name) TW_NOEXCEPT;
void tw_counter(tw_name* name, double value) TW_NOEXCEPT;

/// A step of this series ends now; the recorder numbers it. `backward_ticks` is when the latest
/// backward pass began, or 0.
void tw_end_step(tw_step_source source, uint64_t series, uint64_t backward_ticks,
                 tw_kinship kinship) TW_NOEXCEPT;
void tw_profiler_step(int64_t number, uint64_t start_ticks) TW_NOEXCEPT;
/// A sign that the training loop has begun. Only the first counts.
void tw_note_loop_start(void) TW_NOEXCEPT;

// The memory of tensors.

typedef struct {
  int64_t allocated_bytes;
  int64_t reserved_bytes;
  int64_t peak_bytes;
  int64_t retries;
  int64_t capacity_bytes;
} tw_gpu_memory;

/// A sample for the history, of torch's allocator on each GPU.
void tw_note_gpu_memory(const tw_gpu_memory* gpus, size_t count) TW_NOEXCEPT;

typedef struct {
  uint64_t address;
  int64_t bytes;         ///< May be unknown for a release on the CPU.
  uint64_t graph_nodes;  ///< The nodes that this thread has added to autograd's graphs so far.
  int32_t gpu;           ///< -1 for the CPU.
  bool has_gradients_on;
  bool is_in_backward;
} tw_allocation;

/// Called when a source should start or stop reporting new blocks; returns whether it could. The
/// source keeps reporting their releases. Null removes the switch.
typedef bool (*tw_allocation_switch)(bool on);
void tw_set_allocation_switch(bool of_gpus, tw_allocation_switch function) TW_NOEXCEPT;
/// While this is off, allocations are followed only for a while, when memory grows. Pass
/// `from_the_start` if no tensor exists yet. Returns whether the CPU's source could be switched.
bool tw_follow_all_allocations(bool on, bool from_the_start) TW_NOEXCEPT;
/// Says whether the block is followed.
bool tw_note_allocation(const tw_allocation* block) TW_NOEXCEPT;
void tw_note_release(const tw_allocation* block) TW_NOEXCEPT;
/// The bytes that a GPU held when its source began to report blocks.
void tw_note_earlier_allocations(int32_t gpu, int64_t bytes) TW_NOEXCEPT;

typedef enum {
  TW_USE_OTHER,
  TW_USE_ACTIVATION,
  TW_USE_PARAMETER,
  TW_USE_GRADIENT,
  TW_USE_OPTIMIZER
} tw_use;
typedef struct {
  uint64_t address;
  tw_use use;
} tw_block_use;

/// The number of steps whose allocations were followed, or -1 while none need classifying.
int64_t tw_followed_steps(void) TW_NOEXCEPT;
void tw_classify_blocks(const tw_block_use* uses, size_t count) TW_NOEXCEPT;

// Spans of preparation are few, and outlive the ring of events.

/// Returns the id with which to end it, or 0.
uint32_t tw_begin_span(tw_span_kind kind, uint32_t compilation, tw_text name,
                       uint64_t start_ticks) TW_NOEXCEPT;
void tw_end_span(uint32_t id) TW_NOEXCEPT;
void tw_note_fact(uint32_t compilation, tw_text key, tw_text value) TW_NOEXCEPT;
/// While hidden, the thread's operators and ranges are not recorded.
void tw_hide_operators(bool hidden) TW_NOEXCEPT;

// Collectives also outlive the ring of events.

typedef struct {
  const void* key;  ///< Any address that stands for the group until it is forgotten.
  tw_text name;
  tw_text backends;  ///< Such as `cpu:gloo,cuda:nccl`.
  uint32_t generation;
  const int32_t* ranks;
  size_t size;
  int64_t first_sequence;
} tw_group;

typedef enum {
  TW_OTHER_COLLECTIVE,
  TW_ALL_REDUCE,
  TW_ALL_GATHER,
  TW_REDUCE_SCATTER,
  TW_ALL_TO_ALL,
  TW_BROADCAST,
  TW_REDUCE,
  TW_GATHER,
  TW_SCATTER,
  TW_BARRIER,
  TW_SEND,
  TW_RECEIVE,
} tw_collective_kind;

/// A negative size or peer is unknown.
typedef struct {
  const void* group;  ///< A key that was never defined stands for a group without a name.
  int64_t input_bytes;
  int64_t output_bytes;
  int32_t peer;  ///< The position in the group of the root, or of the other end.
  int32_t tag;
  tw_collective_kind kind;
  bool has_device_tensors;
  bool is_asynchronous;  ///< Output: only the call's `Work` can report its completion.
} tw_collective;

/// Starts may nest, and the call has ended when each has had its end or failure.
typedef enum {
  TW_COLLECTIVE_RETURNED,
  TW_COLLECTIVE_STARTED,
  TW_COLLECTIVE_ENDED,
  TW_COLLECTIVE_FAILED,
  TW_COLLECTIVE_PENDING,    ///< The back end has queued the call, and will report completion.
  TW_COLLECTIVE_COMPLETED,  ///< It reported completion or failure, perhaps a second late.
  TW_COLLECTIVE_ABANDONED,  ///< It dropped the call without a report.
} tw_collective_event;

void tw_define_group(const tw_group* group) TW_NOEXCEPT;
void tw_forget_group(const void* key) TW_NOEXCEPT;
/// Returns the id with which to note its progress, or 0.
uint64_t tw_issue_collective(tw_collective* call) TW_NOEXCEPT;
void tw_note_collective(uint64_t id, tw_collective_event event) TW_NOEXCEPT;

/// This process or a child of it has failed. src/format/README.md describes the arguments.
void tw_note_ending(uint32_t pid, int32_t status, tw_text exception) TW_NOEXCEPT;

/// A call of a GPU's API, or something that happened on a stream. The name's category says which.
typedef struct {
  tw_name* name;
  int64_t start_ns;  ///< `CLOCK_MONOTONIC`.
  int64_t end_ns;
  uint64_t link;  ///< Shared by a call and the work that it caused.
  uint32_t tid;   ///< `tid` and `failed` are set for an API call.
  bool failed;
  uint32_t device;
  uint32_t stream;   ///< All ones for none.
  uint64_t bytes;    ///< Copied or set, or a kernel's shared memory.
  uint32_t grid[3];  ///< `grid`, `block` and `registers` are zero except for a kernel.
  uint32_t block[3];
  uint16_t registers;
} tw_activity;

/// Activities may come in any order, and however late.
void tw_add_activities(const tw_activity* activities, size_t count) TW_NOEXCEPT;

// Pauses, sampling and snapshots.

/// Counts pauses and resumptions, so it is odd while paused.
uint32_t tw_pause_turns(void) TW_NOEXCEPT;
void tw_set_paused(bool paused) TW_NOEXCEPT;
/// Looks for commands from outside, if it is time to. Events do this by themselves.
void tw_poll(void) TW_NOEXCEPT;
/// Saves the events around this moment from being overwritten.
void tw_snapshot(tw_text reason) TW_NOEXCEPT;
/// Called, on any thread, to switch operators or their shapes on or off. Null removes the switch.
typedef void (*tw_operator_switch)(bool on, bool with_shapes);
void tw_set_operator_switch(tw_operator_switch function) TW_NOEXCEPT;
/// The switch for `record_function`'s ranges, which a budget may turn off in a backward pass.
typedef void (*tw_range_switch)(bool on);
void tw_set_range_switch(tw_range_switch function) TW_NOEXCEPT;

/// Records shapes in every step. By default they are sampled in a few steps.
void tw_insist_on_shapes(bool on) TW_NOEXCEPT;

void tw_name_thread(tw_text name) TW_NOEXCEPT;
/// `kind` is declared in trace/loss_kinds.hpp.
void tw_count_loss(const char* kind, uint64_t count) TW_NOEXCEPT;
/// Counts the failure, and warns of the first.
void tw_source_failed(const char* what, const char* cause) TW_NOEXCEPT;

// What recording costs.

/// Runs `work` and then erases its slices, so that a source can time its real recording path.
/// `work` may begin up to `most_slices` slices, which must not exceed 250.
void tw_calibrate(void (*work)(void*), void* context, size_t most_slices) TW_NOEXCEPT;
/// True once each time that a calibration is due. `category` is `TW_PYTHON_CALL` or `TW_OPERATOR`.
bool tw_wants_calibration(tw_category category) TW_NOEXCEPT;
void tw_note_calibrated_call(double ticks) TW_NOEXCEPT;
/// Calls an operator's callback, and returns its ticks. They show how cold the caches are.
uint64_t tw_time_callback(void (*callback)(const void*), const void* call) TW_NOEXCEPT;
/// A calibration's result: the whole cost of recording an operator, and its callback's part.
void tw_note_calibrated_operator(double ticks, double callback_ticks) TW_NOEXCEPT;

#pragma GCC visibility pop
#ifdef __cplusplus
}

namespace tracewick {
/// For anything with `data()` and `size()`.
template <typename String>
tw_text as_text(const String& text) {
  return {text.data(), text.size()};
}
}  // namespace tracewick
#endif
// NOLINTEND(modernize-*, performance-enum-size)
