#include "sources/cpython/vllm.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "recorder/serving.hpp"
#include "sources/cpython/exclusive.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/requests.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::string_view kVllmName = "vLLM";
/// These bound our memory under a release whose scheduler ends requests or steps in other ways.
constexpr std::size_t kMostOpenRequests = 1U << 18U;
constexpr std::size_t kMostStepsInFlight = 64;

struct Engine {
  std::uint32_t epoch = 0;
  /// By the hash of their ids, which may hold a client's text.
  std::unordered_map<Py_hash_t, OpenRequest> requests;
  /// By the address of their `SchedulerOutput`. Asynchronous scheduling has several at once.
  std::deque<std::pair<const PyObject*, tw_engine_step>> in_flight;
  std::uint64_t schedule_start = 0;
  std::uint64_t last_step_end = 0;

  OpenRequest* find(Py_hash_t key) {
    const auto found = requests.find(key);
    return found == requests.end() ? nullptr : &found->second;
  }
};

/// The caller must hold an `Exclusive`. Never destroyed: the engine's thread may outlive `main`.
Engine& engine() {
  static Engine& instance = *new Engine;
  if (instance.epoch != tw_epoch()) instance = {.epoch = tw_epoch()};
  return instance;
}

Reference argument(const char* name) { return variable(PyEval_GetFrame(), name); }

Py_hash_t key_of_id(PyObject* id) {
  return id != nullptr && PyUnicode_Check(id) ? PyUnicode_Type.tp_hash(id) : -1;
}

Py_hash_t key_of_request(const Reference& request) {
  return key_of_id(stored_attribute(request.get(), "request_id").get());
}

std::int64_t count_in(const Reference& request, const char* name) {
  return as_count(stored_attribute(request.get(), name).get()).value_or(TW_UNKNOWN_COUNT);
}

/// The front end notes the arrival by the wall clock. The scheduler hears of a request only
/// between two steps.
std::int64_t time_since_arrival(const Reference& request) {
  constexpr double kLongestSeconds = 1e6;
  const Reference arrival = stored_attribute(request.get(), "arrival_time");
  if (!arrival || !PyFloat_Check(arrival.get())) return 0;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const double seconds = now.count() - PyFloat_AS_DOUBLE(arrival.get());
  return seconds > 0 && seconds < kLongestSeconds ? static_cast<std::int64_t>(seconds * 1e9) : 0;
}

void add_engine_request() {
  const Reference request = argument("request");
  const Py_hash_t key = key_of_request(request);
  const std::int64_t input_tokens = count_in(request, "num_prompt_tokens");
  const std::int64_t earlier_ns = time_since_arrival(request);
  const Exclusive exclusive;
  if (key == -1 || engine().requests.size() >= kMostOpenRequests) return;
  // More input for a streaming session comes under the same id.
  const auto [entry, is_new] = engine().requests.try_emplace(key);
  if (!is_new) return;
  entry->second.record.input_tokens = input_tokens;
  entry->second.begin(TW_VLLM_REQUEST, kVllmName, earlier_ns);
}

void begin_schedule() {
  const Exclusive exclusive;
  engine().schedule_start = tw_ticks();
}

/// The batch is chosen, and its requests' counts of computed tokens do not include it yet.
void read_schedule() {
  const Reference output = argument("scheduler_output");
  const Reference scheduled = stored_attribute(output.get(), "num_scheduled_tokens");
  const Reference requests = stored_attribute(argument("self").get(), "requests");
  if (!scheduled || !PyDict_Check(scheduled.get()) || PyDict_GET_SIZE(scheduled.get()) == 0) return;
  const Exclusive exclusive;
  Engine& own = engine();
  tw_engine_step step{.start = own.schedule_start != 0 ? own.schedule_start : tw_ticks()};
  PyObject* id = nullptr;
  PyObject* count = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(scheduled.get(), &position, &id, &count) != 0;) {
    const Reference request = item(requests.get(), id);
    const auto tokens = static_cast<std::int32_t>(as_count(count).value_or(0));
    if (count_in(request, "num_computed_tokens") < count_in(request, "num_prompt_tokens")) {
      ++step.prefill_sequences;
      step.prefill_tokens += tokens;
    } else {
      ++step.decode_sequences;
      step.decode_tokens += tokens;
    }
    if (OpenRequest* const open = own.find(key_of_id(id))) open->schedule(step.start);
  }
  if (own.in_flight.size() == kMostStepsInFlight) own.in_flight.pop_front();
  own.in_flight.emplace_back(output.get(), step);
}

/// A stop may have trimmed the new tokens, so they are counted afterwards.
void count_new_tokens(bool /*raised*/) {
  const Reference request = argument("request");
  const Reference tokens = stored_attribute(request.get(), "_output_token_ids");
  if (!tokens || !PyList_Check(tokens.get())) return;
  const Py_hash_t key = key_of_request(request);
  const Exclusive exclusive;
  OpenRequest* const open = engine().find(key);
  if (open == nullptr) return;
  const std::int64_t counted = std::max<std::int64_t>(0, open->record.output_tokens);
  if (const std::int64_t more = PyList_GET_SIZE(tokens.get()) - counted; more > 0)
    open->add_tokens(more, tw_ticks());
}

void end_engine_request() {
  const Reference request = argument("request");
  const Py_hash_t key = key_of_request(request);
  const std::string status =
      utf8(stored_attribute(stored_attribute(request.get(), "status").get(), "_name_").get());
  const Exclusive exclusive;
  auto entry = engine().requests.extract(key);
  if (!entry) return;
  entry.mapped().end(kVllmName, status == "FINISHED_ABORTED" || status == "FINISHED_ERROR" ||
                                    status == "FINISHED_IGNORED");
}

void end_engine_step(bool /*raised*/) {
  const Reference output = argument("scheduler_output");
  const Exclusive exclusive;
  Engine& own = engine();
  const auto found = std::ranges::find_if(
      own.in_flight, [&output](const auto& entry) { return entry.first == output.get(); });
  if (found == own.in_flight.end()) return;
  tw_engine_step step = found->second;
  own.in_flight.erase(found);
  // A batch that was scheduled ahead runs once the one before it has ended.
  step.start = std::max(step.start, own.last_step_end);
  step.end = own.last_step_end = tw_ticks();
  tw_note_engine_step(step);
}

}  // namespace

void watch_vllm() {
  const auto watch = [](std::string_view function, NativeCallbacks callbacks) {
    declare_watch("/vllm/v1/core/sched/scheduler.py", function).native = callbacks;
  };
  watch("add_request", {add_engine_request});
  watch("schedule", {begin_schedule});
  watch("_update_after_schedule", {read_schedule});
  watch("_update_request_with_output", {.leave = count_new_tokens});
  watch("_free_request", {end_engine_request});
  watch("update_from_output", {.leave = end_engine_step});
}

}  // namespace tracewick::cpython
