#pragma once

// How torch, Python and the GPU vendors spell things. The recorder's history needs this too, so it
// uses nothing else of the reading half.

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <string_view>

#include "trace/meaning.hpp"

namespace tracewick::trace::spellings {

using Words = std::initializer_list<std::string_view>;

inline constexpr std::string_view kModulePrefix = "nn.Module: ";

/// The names of the slices with which the recorder calibrates its own cost. It erases these slices,
/// unless a kill or a signal handler interrupts the calibration.
inline constexpr std::string_view kCalibratedCall = "(tracewick measures its cost)";
inline constexpr std::string_view kCalibratedOperator = "aten::calibration";

inline bool has_any(std::string_view text, Words words) {
  return std::ranges::any_of(
      words, [text](auto word) { return text.find(word) != std::string_view::npos; });
}

inline bool starts_with_any(std::string_view text, Words starts) {
  return std::ranges::any_of(starts, [text](auto start) { return text.starts_with(start); });
}

inline bool is_any(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

/// Kineto cuts the start off a library's path.
inline bool is_file(std::string_view path, std::string_view tail) {
  return path.ends_with(tail) &&
         (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

/// Whether the standard library or a launcher blocks in this function. If the trace has no C calls,
/// the wait shows as this function's self time.
inline bool blocks(std::string_view text, std::string_view file) {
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
  return std::ranges::any_of(kWaits, [&](const Waits& waits) {
    return is_file(file, waits.file) &&
           std::ranges::count(waits.functions, text.substr(text.rfind('.') + 1)) != 0;
  });
}

inline bool imports(std::string_view file) { return file.starts_with("<frozen importlib"); }

/// Whether the file is torch's own. Environments and users' folders are often named `torch` too.
inline bool is_in_torch(std::string_view file) {
  constexpr std::string_view kPackages = "-packages/";
  if (const auto at = file.rfind(kPackages); at != std::string_view::npos)
    file.remove_prefix(at + kPackages.size());
  if (file.starts_with("torch/")) return true;
  // A source tree or a bundle.
  constexpr std::string_view kFolder = "/torch/";
  const auto at = file.rfind(kFolder);
  return at != std::string_view::npos &&
         starts_with_any(file.substr(at + kFolder.size()), {"_",
                                                            "accelerator/",
                                                            "amp/",
                                                            "ao/",
                                                            "autograd/",
                                                            "backends/",
                                                            "compiler/",
                                                            "cuda/",
                                                            "distributed/",
                                                            "distributions/",
                                                            "export/",
                                                            "functional.py",
                                                            "fx/",
                                                            "jit/",
                                                            "library.py",
                                                            "multiprocessing/",
                                                            "nn/",
                                                            "optim/",
                                                            "overrides.py",
                                                            "profiler/",
                                                            "serialization.py",
                                                            "storage.py",
                                                            "utils/"});
}

inline Origin origin_of(std::string_view file) {
  if (file.empty()) return Origin::kNone;
  const bool is_installed =
      has_any(file, {"site-packages/", "dist-packages/", "/lib/python3", "/lib64/python3"});
  // `with` and generated code stand between torch's frames.
  if (is_in_torch(file) || has_any(file, {"<eval_with_key>"}) || is_file(file, "contextlib.py") ||
      starts_with_any(file, {"<frozen", "<string>"})) {
    return Origin::kTorch;
  }
  const bool is_cut =
      starts_with_any(file, {"torchvision/", "numpy/", "PIL/", "multiprocessing/", "asyncio/",
                             "concurrent/"}) ||
      is_any(file, {"threading.py", "queue.py", "selectors.py", "socket.py", "subprocess.py"});
  return is_installed || is_cut || has_any(file, {"/torchinductor_"}) ? Origin::kLibrary
                                                                      : Origin::kUser;
}

/// VizTracer and tracewick write `select.epoll.poll`, and Kineto writes `<built-in method poll of
/// select.epoll object>`.
inline Role role_of_c_function(std::string_view text) {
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

inline Meaning meaning_of_function(std::string_view text, std::string_view file) {
  const Origin origin = origin_of(file);
  if (text.starts_with(kModulePrefix)) return {Role::kModule, origin};
  if (origin == Origin::kNone) return {role_of_c_function(text), origin};
  if (text == "_engine_run_backward") return {Role::kRunsBackward, origin};
  if (text.ends_with("capture_end") && is_file(file, "cuda/graphs.py"))
    return {Role::kEndCapture, origin};
  if (file.ends_with("distributed_c10d.py")) return {Role::kCollective, origin};
  if (text.ends_with("fetch") && is_file(file, "_utils/fetch.py")) return {Role::kFetch, origin};
  if (text.substr(text.rfind('.') + 1) == "_call_impl" && is_file(file, "modules/module.py"))
    return {Role::kModuleCall, origin};
  if (has_any(file, {"torch/nn/modules/"}) &&
      is_any(text.substr(text.rfind('.') + 1), {"__init__", "_apply"}))
    return {Role::kModuleSetUp, origin};
  if (is_file(file, "nn/parallel/distributed.py")) return {Role::kDataParallel, origin};
  if (has_any(file, {"distributed/pipelining/"})) return {Role::kPipeline, origin};
  return {origin != Origin::kUser && blocks(text, file) ? Role::kIdle : Role::kNone, origin};
}

/// Whether the functions of this file call C++ that waits for collectives, as DDP does to broadcast
/// its buffers.
inline bool may_wait_for_ranks(std::string_view file) {
  return has_any(file, {"torch/distributed/", "torch/nn/parallel/"});
}

inline bool is_compiled_region(std::string_view text) {
  return starts_with_any(text, {"Torch-Compiled Region", "CompiledFunction", "triton_"});
}

inline Role role_of_operator(std::string_view text) {
  if (has_any(text, {"c10d", "symm_mem::"})) return Role::kCollective;
  // Before torch 1.10 the engine had no range of its own around a node.
  if (has_any(text, {"autograd::", "Backward"})) return Role::kBackward;
  if (has_any(text, {"distributed::reducer::"})) return Role::kBucketCopy;
  if (is_any(text, {"aten::isnan", "aten::_is_any_true"})) return Role::kNanCheck;
  return is_compiled_region(text) ? Role::kCompiledRegion : Role::kNone;
}

inline Role role_of_data_wait(std::string_view text) {
  return text == "DataLoader start" ? Role::kLoaderStart : Role::kLoaderWait;
}

inline Role role_of_kernel(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return has_any(lower,
                 {"nccl", "rccl", "allreduce_kernel", "all_reduce_kernel", "cross_device_reduce",
                  "dpsk::ep::", "deep_ep::", "multimem_", "symmetric_memory"})
             ? Role::kCommunication
             : Role::kNone;
}

inline Role role_of_counter(std::string_view text) {
  if (!text.ends_with(')')) return Role::kNone;
  if (text.starts_with("memory growth (")) return Role::kMemoryGrowth;
  return text.starts_with("memory allocated (") ? Role::kMemoryAllocated : Role::kNone;
}

/// Whether a call with the role `kGpuWait` is one that Python makes, outside any operator.
inline bool is_explicit_gpu_wait(std::string_view text) {
  return has_any(text, {"DeviceSynchronize", "EventSynchronize", "CtxSynchronize"});
}

/// CUPTI appends to a run-time call the release that introduced it: `cudaLaunchKernel_v7000`.
inline std::string_view without_release(std::string_view name) {
  const std::size_t suffix = name.rfind("_v");
  const bool is_dated = suffix != std::string_view::npos && name.size() - suffix > 4 &&
                        name.find_first_not_of("0123456789", suffix + 2) == std::string_view::npos;
  return is_dated ? name.substr(0, suffix) : name;
}

/// Whether an API call takes memory from the driver, or gives it back.
inline bool allocates(std::string_view text) {
  return has_any(text, {"Malloc", "Alloc", "Free", "MemCreate", "MemRelease", "MemMap", "MemUnmap",
                        "MemSetAccess", "HostRegister", "HostUnregister"});
}

/// Whether an API call loads kernels, as CUDA does at the first use of each.
inline bool loads_kernels(std::string_view text) {
  return has_any(text, {"LibraryLoad", "ModuleLoad"});
}

inline Role role_of_api_call(std::string_view text) {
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

}  // namespace tracewick::trace::spellings
