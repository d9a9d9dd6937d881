#include "sources/cpython/sampling.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <utility>

#include "recorder/sampling.hpp"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/running_lines.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::array kSingleThreadedCalls = {"fork", "forkpty", "unshare", "setns"};
std::array<Interception, kSingleThreadedCalls.size()> single_threaded_interceptions;

template <std::size_t kIndex>
PyObject* call_without_sampler(PyObject* /*function*/, PyObject* const* arguments,
                               std::size_t count, PyObject* keywords) {
  const pid_t caller = getpid();
  tw_suspend_sampler();
  Reference result = single_threaded_interceptions[kIndex].pass_on(arguments, count, keywords);
  if (getpid() == caller) tw_resume_sampler();
  return result.release();
}

tw_interpreter describe_interpreter() {
  tw_interpreter found{find_running_lines, read_running_stack, holds_gil, own_position};
  // `_PyRuntime` contains the main interpreter's GIL, and no other lock that threads wait for.
  void* const runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
  Dl_info info{};
  void* symbol = nullptr;
  if (runtime != nullptr && dladdr1(runtime, &info, &symbol, RTLD_DL_SYMENT) != 0 &&
      symbol != nullptr) {
    found.gil_start = reinterpret_cast<std::uintptr_t>(runtime);
    found.gil_end = found.gil_start + static_cast<const ElfW(Sym)*>(symbol)->st_size;
  }
  return found;
}

}  // namespace

void start_sampling() {
  const bool is_safe = []<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    const Reference posix = loaded_module("posix");
    const std::array installed = {single_threaded_interceptions[kIndices].install(
        posix.get(), kSingleThreadedCalls[kIndices], call_without_sampler<kIndices>)...};
    return installed[0];  // Older Pythons lack some of the others.
  }(std::make_index_sequence<kSingleThreadedCalls.size()>());
  if (!is_safe) return;
  static const tw_interpreter kInterpreter = describe_interpreter();
  tw_set_interpreter(&kInterpreter);
  tw_start_sampler();
}

void stop_sampling() {
  tw_set_interpreter(nullptr);
  tw_suspend_sampler();
}

}  // namespace tracewick::cpython
