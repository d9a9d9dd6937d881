#include "trace/meaning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>

#include "trace/names.hpp"
#include "trace/text.hpp"

namespace tracewick::trace {

namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kModulePrefix = "nn.Module: ";

bool has_any(std::string_view text, Words words) {
  return std::ranges::any_of(
      words, [text](auto word) { return text.find(word) != std::string_view::npos; });
}

bool starts_with_any(std::string_view text, Words starts) {
  return std::ranges::any_of(starts, [text](auto start) { return text.starts_with(start); });
}

bool is_any(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

/// Kineto cuts the start off a library's path.
bool is_file(std::string_view path, std::string_view tail) {
  return path.ends_with(tail) &&
         (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

/// Whether a function is one in which the standard library or a launcher blocks. Without C calls
/// in the trace, the time is its own.
bool blocks(const Name& function) {
  struct Waits {
    std::string_view file;
    std::array<std::string_view, 5> functions;
  };
  constexpr auto kWaits = std::to_array<Waits>({
      {"threading.py", {"wait", "join", "_wait_for_tstate_lock", "_shutdown", "acquire"}},
      {"queue.py", {"get"}},
      {"selectors.py", {"select"}},
      {"socket.py", {"accept"}},
      {"subprocess.py", {"_try_wait", "_wait", "communicate", "_communicate"}},
      {"concurrent/futures/thread.py", {"_worker"}},
      {"multiprocessing/connection.py", {"_recv"}},
      {"multiprocessing/popen_fork.py", {"poll"}},
      {"multiprocessing/pool.py", {"_handle_tasks"}},
      {"multiprocessing/queues.py", {"get"}},
      {"multiprocessing/resource_tracker.py", {"main"}},
      {"multiprocessing/synchronize.py", {"__enter__", "wait"}},
      {"asyncio/runners.py", {"run"}},  // With uvloop, no frame lies below it.
      {"gevent/hub.py", {"run"}},
      {"eventlet/hubs/epolls.py", {"do_poll"}},
      {"eventlet/hubs/poll.py", {"wait", "do_poll"}},
      {"zmq/sugar/poll.py", {"poll"}},
      {"elastic/agent/server/api.py", {"_invoke_run"}},
  });
  const std::string_view text = function.text;
  return std::ranges::any_of(kWaits, [&](const Waits& waits) {
    return is_file(function.file, waits.file) &&
           std::ranges::count(waits.functions, text.substr(text.rfind('.') + 1)) != 0;
  });
}

Origin origin_of(const Name& function) {
  const std::string_view file = function.file;
  if (file.empty()) return Origin::kNone;
  const bool is_installed =
      has_any(file, {"site-packages/", "dist-packages/", "/lib/python3", "/lib64/python3"});
  // `with` and generated code stand between torch's frames.
  if (file.starts_with("torch/") || has_any(file, {"/torch/", "<eval_with_key>"}) ||
      is_file(file, "contextlib.py") || starts_with_any(file, {"<frozen", "<string>"})) {
    return Origin::kTorch;
  }
  const bool is_cut =
      starts_with_any(file, {"torchvision/", "numpy/", "PIL/", "multiprocessing/", "asyncio/",
                             "concurrent/"}) ||
      is_any(file, {"threading.py", "queue.py", "selectors.py", "socket.py", "subprocess.py"});
  return is_installed || is_cut || has_any(file, {"/torchinductor_"}) ? Origin::kLibrary
                                                                      : Origin::kUser;
}

/// `select.epoll.poll` from VizTracer and us; `<built-in method poll of select.epoll object>` from
/// Kineto.
Role role_of_c_function(std::string_view text) {
  if (has_any(text, {"run_backward"})) return Role::kRunsBackward;
  if (is_any(text, {"Work.wait", "Future.wait"})) return Role::kCollective;
  if (is_any(text, {"time.sleep", "sleep", "<built-in function sleep>"})) return Role::kSleep;
  const bool waits =
      has_any(text, {"poll.poll", "poll of select.", "select.select", "function select>", "waitpid",
                     "ock.acquire", "acquire of _thread.", "acquire of _multiprocessing.",
                     "SimpleQueue.get", "get of _queue.", "_ThreadHandle.join", "join of _thread.",
                     "socket._accept", "_accept of "});
  return waits ? Role::kIdle : Role::kNone;
}

Role role_of_function(const Name& name, Origin origin) {
  if (name.text.starts_with(kModulePrefix)) return Role::kModule;
  if (origin == Origin::kNone) return role_of_c_function(name.text);
  if (name.text == "_engine_run_backward") return Role::kRunsBackward;
  if (name.file.ends_with("distributed_c10d.py")) return Role::kCollective;
  if (name.text.ends_with("fetch") && is_file(name.file, "_utils/fetch.py")) return Role::kFetch;
  return origin != Origin::kUser && blocks(name) ? Role::kIdle : Role::kNone;
}

Role role_of_api_call(std::string_view text) {
  const bool is_async = has_any(text, {"Async"});
  if (has_any(text, {"ynchronize"}) || (has_any(text, {"Free"}) && !is_async))
    return Role::kGpuWait;
  if (has_any(text, {"Memcpy"}) && !is_async && !has_any(text, {"Graph", "DtoD", "Peer"}))
    return Role::kBlockingCopy;
  if (has_any(text, {"StreamWaitEvent"})) return Role::kStreamWait;
  if (has_any(text, {"EventRecord"})) return Role::kEventRecord;
  if (has_any(text, {"StreamBeginCapture"})) return Role::kBeginCapture;
  if (has_any(text, {"StreamEndCapture"})) return Role::kEndCapture;
  if (!has_any(text, {"Launch"})) return Role::kNone;
  if (has_any(text, {"Graph"})) return Role::kGraphLaunch;
  return has_any(text, {"Kernel"}) ? Role::kKernelLaunch : Role::kNone;
}

Role role_of_range(std::string_view text) {
  if (profiler_step_number(text)) return Role::kStep;
  if (text.starts_with("Optimizer.step#")) return Role::kOptimizerStep;
  return text.starts_with("enumerate(DataLoader)") ? Role::kLoaderWait : Role::kNone;
}

Role role_of(const Name& name, Origin origin) {
  const std::string_view text = name.text;
  switch (name.category) {
    case Category::kFunction:
      return role_of_function(name, origin);
    case Category::kOperator:
      if (has_any(text, {"c10d"})) return Role::kCollective;
      // Before torch 1.10 the engine had no range of its own around a node.
      return has_any(text, {"autograd::", "Backward"}) ? Role::kBackward : Role::kNone;
    case Category::kDataWait:
      return text == "DataLoader start" ? Role::kLoaderStart : Role::kLoaderWait;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      return role_of_api_call(text);
    case Category::kKernel:
      return has_any(lower_case(text), {"nccl", "rccl", "allreduce_kernel", "all_reduce_kernel",
                                        "cross_device_reduce",
                                        "dpsk::ep::", "deep_ep::", "multimem_", "symmetric_memory"})
                 ? Role::kCommunication
                 : Role::kNone;
    case Category::kMemcpy:
      if (has_any(text, {"Pageable"})) return Role::kPageableCopy;
      return has_any(text, {"DtoH", "DeviceToHost", "DEVICE_TO_HOST"}) ? Role::kCopyToHost
                                                                       : Role::kNone;
    case Category::kCounter:
      if (!text.ends_with(')')) return Role::kNone;
      if (text.starts_with("memory growth (")) return Role::kMemoryGrowth;
      return text.starts_with("memory allocated (") ? Role::kMemoryAllocated : Role::kNone;
    case Category::kAnnotation:
    case Category::kOther:
      return role_of_range(text);
    default:
      return Role::kNone;
  }
}

}  // namespace

std::string_view label_of(Role role) {
  constexpr auto kRoles = std::to_array<std::string_view>(
      {"none",          "step",          "optimizer_step", "loader_start",     "loader_wait",
       "fetch",         "module",        "backward",       "runs_backward",    "collective",
       "idle",          "sleep",         "gpu_wait",       "blocking_copy",    "stream_wait",
       "event_record",  "kernel_launch", "graph_launch",   "begin_capture",    "end_capture",
       "communication", "pageable_copy", "copy_to_host",   "memory_allocated", "memory_growth"});
  static_assert(kRoles.size() == static_cast<std::size_t>(Role::kMemoryGrowth) + 1);
  return kRoles[static_cast<std::size_t>(role)];
}

Meaning meaning_of(const Name& name) {
  const Origin origin = name.category == Category::kFunction ? origin_of(name) : Origin::kNone;
  return {role_of(name, origin), origin};
}

std::optional<std::int64_t> profiler_step_number(std::string_view text) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  if (!text.starts_with(kPrefix)) return std::nullopt;
  text.remove_prefix(kPrefix.size());
  std::int64_t number = 0;
  const auto result =
      std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  if (result.ec != std::errc{}) return std::nullopt;
  return number;
}

std::string_view module_name(const Name& name) {
  return std::string_view(name.text).substr(kModulePrefix.size());
}

std::string_view memory_device(const Name& name) {
  const std::size_t start = name.text.find('(') + 1;
  return std::string_view(name.text).substr(start, name.text.size() - start - 1);
}

Name lasting(Name name) {
  std::string& text = name.text;
  constexpr std::string_view kAddress = " at 0x";
  for (auto at = text.find(kAddress); at != std::string::npos; at = text.find(kAddress, at)) {
    text.erase(at, text.find_first_not_of("0123456789abcdef", at + kAddress.size()) - at);
  }
  const Role role = meaning_of(name).role;
  if (role == Role::kStep) text.erase(text.find('#'));
  return role == Role::kLoaderWait ? Name{Category::kDataWait, "DataLoader wait"} : name;
}

bool is_wrapper(const Name& name) {
  return has_any(name.text, {"<locals>"}) && !meaning_of(name).is_users();
}

bool runs_model(const Name& name) {
  return has_any(name.file, {"/torch/nn/", "/torch/autograd/", "/torch/optim/", "/torch/_dynamo/"});
}

bool is_loader_worker(std::string_view process_name) {
  return process_name.starts_with("DataLoader worker");
}

std::string located(const Name& name, int path_parts) {
  if (name.file.empty()) return name.text;
  return fmt::format("{} ({}:{})", name.text, path_tail(name.file, path_parts), name.line);
}

std::string brief(const Name& name) {
  constexpr std::string_view kAutograd = "autograd::engine::evaluate_function: ";
  return name.text.starts_with(kAutograd) ? name.text.substr(kAutograd.size()) : located(name, 2);
}

std::string_view path_tail(std::string_view path, int parts) {
  std::size_t from = path.size();
  for (; parts > 0; --parts) {
    from = from == 0 ? std::string_view::npos : path.rfind('/', from - 1);
    if (from == std::string_view::npos) return path;
  }
  return path.substr(std::min(from + 1, path.size()));
}

}  // namespace tracewick::trace
