// tracewick._recorder: the recording half, and the only native code that a traced process loads.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "bindings/abrupt_exits.hpp"
#include "bindings/conversions.hpp"
#include "bindings/gpu_capture.hpp"
#include "bindings/own_delay.hpp"
#include "bindings/torch_fallback.hpp"
#include "recorder/sampling.hpp"
#include "recorder/session.hpp"
#include "sources/cpython/annotations.hpp"
#include "sources/cpython/call_cost.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/census.hpp"
#include "sources/cpython/device_memory.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/folding.hpp"
#include "sources/cpython/garbage_collection.hpp"
#include "sources/cpython/graph_steps.hpp"
#include "sources/cpython/greenlets.hpp"
#include "sources/cpython/heap_sampling.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/launches.hpp"
#include "sources/cpython/messages.hpp"
#include "sources/cpython/pausing.hpp"
#include "sources/cpython/requests.hpp"
#include "sources/cpython/sampling.hpp"
#include "sources/cpython/watched_values.hpp"
#include "sources/cpython/watches.hpp"
#include "sources/cpython/work_waits.hpp"
#include "sources/cuda/cuda.hpp"
#include "sources/native/resources.hpp"
#include "sources/rocm/rocm.hpp"

using namespace nanobind::literals;

namespace tracewick::bindings {
namespace {

bool has_budget = false;

void start(const nb::bytes& folder, std::size_t max_bytes, std::int64_t min_duration_ns,
           std::uint32_t max_depth, std::vector<std::string> include,
           std::vector<std::string> exclude, std::size_t snapshot_bytes, double budget,
           std::optional<std::pair<std::int64_t, std::int64_t>> steps) {
  recorder::start({path_from(folder),
                   max_bytes,
                   std::chrono::nanoseconds(min_duration_ns),
                   max_depth,
                   {std::move(include), std::move(exclude)},
                   snapshot_bytes,
                   budget,
                   PY_VERSION_HEX >= 0x030C0000,
                   steps});
  has_budget = budget > 0;
}

void check_slot(bool found) {
  if (!found) throw std::runtime_error("other tools have taken every slot on code objects");
}

void set_extras(const std::vector<std::string>& names, std::vector<std::string> watched,
                bool annotations_only, const nb::bytes& source_folder) {
  const auto has = [&names](std::string_view name) { return std::ranges::count(names, name) != 0; };
  check_slot(cpython::set_extras({.arguments = has("args"),
                                  .returns = has("returns"),
                                  .exceptions = has("exceptions"),
                                  .tasks = has("tasks"),
                                  .logging = has("logging"),
                                  .modules = has("modules") || has("memory"),
                                  .annotations_only = annotations_only,
                                  .has_budget = has_budget,
                                  .source_folder = has("source") ? path_from(source_folder) : "",
                                  .watched = std::move(watched)}));
}

void hook_calls(const nb::str& own_folder, bool c_calls) {
  const cpython::Extras& extras = cpython::extras();
  check_slot(cpython::prepare_calls(cpython::utf8(own_folder.ptr()), !extras.annotations_only));
  if (extras.annotations_only) return check(cpython::install_hooks(false, true));
  cpython::adopt_running_frames();
  check(cpython::install_hooks(c_calls, extras.need_hooks()));
  cpython::measure_first_calls();
  check(PyErr_Occurred() == nullptr);
  cpython::name_explicit_collections();
  cpython::start_sampling();
  cpython::offer_heap_sampling();
}

void stop() {
  const bool removed = cpython::remove_hooks();
  tw_set_interpreter(nullptr);
  cpython::withdraw_heap_sampling();
  recorder::stop();
  check(removed);
}

void set_role(std::string_view file_ending, std::string_view function, std::string_view role,
              std::string_view label) {
  using enum cpython::WatchKind;
  static const std::map<std::string_view, cpython::WatchKind> kRoles = {
      {"data wait", kDataWait},         {"optimizer step", kOptimizerStep},
      {"new optimizer", kNewOptimizer}, {"backward", kBackward},
      {"loop sign", kLoopSign},         {"import", kImport},
      {"thread body", kThreadBody},     {"scaled step", kScaledStep},
      {"module call", kModuleCall},     {"range push", kRangePush},
      {"range pop", kRangePop},         {"none", kNone}};
  cpython::Watch& watch = cpython::declare_watch(file_ending, function);
  watch.kind = kRoles.at(role);
  watch.label = tw_intern(TW_DATA_WAIT, as_text(label), {}, 0);
}

void set_callbacks(std::string_view file_ending, std::string_view function, nb::object on_enter,
                   nb::object on_return, std::int64_t pause_ns, nb::object on_raise) {
  const auto reference = [](nb::object callback) {
    return callback.is_none() ? nullptr : cpython::own(callback.release().ptr());
  };
  cpython::Watch& watch = cpython::declare_watch(file_ending, function);
  watch.on_enter = reference(std::move(on_enter));
  watch.on_return = reference(std::move(on_return));
  watch.on_raise = reference(std::move(on_raise));
  watch.pause = std::chrono::nanoseconds(pause_ns);
}

void define_control(nb::module_& module) {
  module.def("start", start, "folder"_a, "max_bytes"_a, "min_duration_ns"_a, "max_depth"_a,
             "include"_a, "exclude"_a, "snapshot_bytes"_a, "budget"_a, "steps"_a.none());
  module.def("hook_calls", hook_calls);
  module.def("is_recording", [] { return tw_epoch() != 0; });
  module.def("stop", stop);
  module.def("start_sampler", [] { tw_start_sampler(); });
  module.def("stop_sampling", cpython::stop_sampling);
  module.def("follow_greenlets",
             [](nb::handle greenlet) { check(cpython::follow_greenlets(greenlet.ptr())); });
  module.def("set_role", set_role, "file_ending"_a, "function"_a, "role"_a, "label"_a = "");
  module.def("set_callbacks", set_callbacks, "file_ending"_a, "function"_a,
             "on_enter"_a = nb::none(), "on_return"_a = nb::none(), "pause_ns"_a = 0,
             "on_raise"_a = nb::none());
  module.def("name_process", [](const nb::str& name) {
    const std::string text = cpython::utf8(name.ptr());
    recorder::update_facts([&](format::ProcessFacts& facts) { facts.name.assign(text); });
  });
  module.def("set_rank", [](std::int64_t rank) {
    recorder::update_facts([=](format::ProcessFacts& facts) { facts.rank = rank; });
  });
  module.def("count_loss", [](const char* kind) { tw_count_loss(kind, 1); });
}

void define_extras(nb::module_& module) {
  module.def("set_extras", set_extras);
  module.def("finish_watching", cpython::finish_watching);
  module.def("record_prints", cpython::record_prints);
  module.def("sample_resources", native::sample_resources);
  module.def("sample_device_memory",
             [](nb::handle statistics, const std::vector<std::int64_t>& capacities) {
               cpython::set_device_memory(statistics.ptr(), capacities);
             });
  module.def("follow_all_allocations", tw_follow_all_allocations);
  module.def("insist_on_shapes", tw_insist_on_shapes);
  module.def("take_census", cpython::take_census);
  module.def("ignore", [](nb::handle code) {
    if (!PyCode_Check(code.ptr())) throw nb::type_error("ignore takes a code object");
    cpython::ignore(reinterpret_cast<PyCodeObject*>(code.ptr()));
  });
}

void define_preparation(nb::module_& module) {
  const auto text = [](const nb::str& string) { return cpython::utf8(string.ptr()); };
  module.def("begin_stage", [text](std::uint32_t compilation, const nb::str& name) {
    return tw_begin_span(TW_SPAN_STAGE, compilation, as_text(text(name)), tw_ticks());
  });
  module.def("begin_phase", [text](const nb::str& name) {
    return tw_begin_span(TW_SPAN_PHASE, 0, as_text(text(name)), tw_ticks());
  });
  module.def("end_span", [](std::uint32_t id) { tw_end_span(id); });
  module.def("note_fact",
             [text](std::uint32_t compilation, std::string_view key, const nb::str& value) {
               tw_note_fact(compilation, as_text(key), as_text(text(value)));
             });
  const auto frame = [](nb::handle object) {
    return PyFrame_Check(object.ptr()) ? reinterpret_cast<PyFrameObject*>(object.ptr()) : nullptr;
  };
  module.def(
      "fold", [frame](nb::handle caller) { cpython::fold(frame(caller)); }, nb::arg().none());
  module.def(
      "unfold", [frame](nb::handle caller) { cpython::unfold(frame(caller)); }, nb::arg().none());
  module.def("set_compiler_folders", cpython::set_compiler_folders);
}

void define_pausing(nb::module_& module) {
  module.def("set_pause_callback", [](nb::object callback) {
    cpython::set_pause_callback(cpython::own(callback.release().ptr()));
  });
  module.def("poll_pause", [] {
    tw_poll();
    cpython::follow_pause();
    return cpython::is_paused();
  });
  module.def("pace_hooks", cpython::pace_hooks);
  module.def("set_paused", [](bool paused) {
    tw_set_paused(paused);
    cpython::follow_pause();
  });
  // The child has a recording of its own, which must not lack what the parent had switched off.
  module.def("restart_after_fork", [] {
    if (cpython::is_paused()) cpython::follow_pause();
    cpython::unhook_heap();
    if (has_budget && tw_epoch() != 0) cpython::restart_hooks();
  });
  module.def("snapshot",
             [](const nb::str& reason) { tw_snapshot(as_text(cpython::utf8(reason.ptr()))); });
}

void define_ranks(nb::module_& module) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives the address as a number.
  const auto key = [](std::uintptr_t address) { return reinterpret_cast<const void*>(address); };
  module.def("define_group", [key](std::uintptr_t address, std::string_view name,
                                   std::uint32_t generation, std::string_view backends,
                                   const std::vector<std::int32_t>& ranks, std::int64_t calls) {
    const tw_group group{key(address), as_text(name), as_text(backends), generation, ranks.data(),
                         ranks.size(), calls};
    tw_define_group(&group);
  });
  module.def("forget_group", [key](std::uintptr_t address) { tw_forget_group(key(address)); });
  module.def("record_waits", [](nb::handle work, nb::handle future) {
    cpython::record_waits(work.ptr(), future.ptr());
  });
  module.def("note_ending", [](std::uint32_t pid, std::int32_t status, const nb::str& exception) {
    tw_note_ending(pid, status, as_text(cpython::utf8(exception.ptr())));
  });
}

void define_children(nb::module_& module) {
  module.def("set_launch_callback", [](nb::object callback) {
    cpython::set_launch_callback(cpython::own(callback.release().ptr()));
  });
  // The environment that a child inherits. `os.environ` misses `putenv`, and may be replaced.
  module.def("environment", [] {
    nb::list entries;
    for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      entries.append(nb::bytes(*entry));
    }
    return entries;
  });
  module.def("flush", recorder::flush);
}

void define_environment(nb::module_& module) {
  module.def("uses_cpu_counter", [] { return recorder::kCounterIsUsable; });
  module.def("reason_to_buffer",
             [](const nb::bytes& folder) { return recorder::reason_to_buffer(path_from(folder)); });
  module.def("die_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGKILL); });
}

}  // namespace
}  // namespace tracewick::bindings

// libtracewick_injected.so forwards to these.

extern "C" [[gnu::visibility("default")]] int tracewick_inject_nvtx(
    const void* (*get_export_table)(std::uint32_t)) {
  return tracewick::cuda::inject_nvtx(get_export_table) ? 1 : 0;
}

extern "C" [[gnu::visibility("default")]] int tracewick_inject_nvtx_extension(
    const void* description) {
  return tracewick::cuda::inject_nvtx_extension(description) ? 1 : 0;
}

extern "C" [[gnu::visibility("default")]] void* tracewick_configure_rocprofiler(
    std::uint32_t version, const char* /*runtime*/, std::uint32_t /*priority*/, void* client) {
  return tracewick::rocm::configure_rocprofiler(version, client);
}

NB_MODULE(_recorder, module) {
  using namespace tracewick;
  nanobind::set_leak_warnings(false);  // They would appear in the job's output.
  bindings::check(cpython::define_annotations(module.ptr()));
  bindings::check(cpython::define_requests(module.ptr()));
  cpython::watch_graphs();
  bindings::define_control(module);
  bindings::define_extras(module);
  bindings::define_preparation(module);
  bindings::define_pausing(module);
  bindings::define_ranks(module);
  bindings::define_children(module);
  bindings::define_gpu(module);
  bindings::define_fallback(module);
  bindings::define_abrupt_exits(module);
  bindings::define_own_delay(module);
  bindings::define_environment(module);
}
