#include "sources/cpython/census.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <new>
#include <unordered_map>
#include <vector>

#include "recorder/api.h"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"
#include "sources/cpython/tensors.hpp"

namespace tracewick::cpython {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kCensusTimeOneIn = 200;
/// By this step, a kept tensor has outlived its own step for long enough to be recognised.
constexpr std::int64_t kStepOfSecondCensus = 5;
/// An optimiser's state may hold lists or dictionaries of tensors.
constexpr int kDeepestState = 4;

constinit std::atomic<Clock::time_point>
    next_census;  // NOLINT(bugprone-throwing-static-initialization)

Reference class_in(const char* module, const char* name) {
  const Reference loaded = loaded_module(module);
  Reference found = loaded ? stored_attribute(loaded.get(), name) : nullptr;
  return found && PyType_Check(found.get()) ? std::move(found) : nullptr;
}

bool is_a(PyObject* object, const Reference& type) {
  return type &&
         PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(type.get())) != 0;
}

class Census {
 public:
  void add_objects(PyObject* list) {
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list); ++at) {
      PyObject* const object = PyList_GET_ITEM(list, at);
      if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0) continue;
      if (is_a(object, tensor_)) {
        add_tensor(object, is_a(object, parameter_) ? TW_USE_PARAMETER : TW_USE_OTHER);
      } else if (is_a(object, optimizer_)) {
        add_optimizer(object);
      }
    }
  }

  [[nodiscard]] std::vector<tw_block_use> uses() const {
    std::vector<tw_block_use> all;
    for (const auto& [address, use] : uses_) {
      if (address != 0) all.push_back({address, use});
    }
    return all;
  }

 private:
  void add_tensor(PyObject* object, tw_use use) {
    const TensorMemory memory = tensor_memory(object);
    if (use == TW_USE_OTHER && memory.requires_gradient) use = TW_USE_ACTIVATION;
    if (use != TW_USE_ACTIVATION || !memory.is_shared) {
      // A parameter stays one, whatever else shares its storage.
      tw_use& known = uses_[memory.address];
      if (known != TW_USE_PARAMETER) known = use == TW_USE_PARAMETER ? use : std::max(known, use);
    }
    if (use != TW_USE_GRADIENT && memory.gradient && memory.gradient.get() != Py_None)
      add_tensor(memory.gradient.get(), TW_USE_GRADIENT);
  }

  void add_all_in(PyObject* object, tw_use use, int depth) {
    if (object == nullptr || depth == 0) return;
    if (is_a(object, tensor_)) return add_tensor(object, use);
    // Iterate over a copy, since querying a tensor lets other threads run.
    Reference members;
    if (PyDict_Check(object)) members = checked(PyDict_Values(object));
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object))
      members = checked(PySequence_List(object));
    for (Py_ssize_t at = 0; members && at < PyList_GET_SIZE(members.get()); ++at)
      add_all_in(PyList_GET_ITEM(members.get(), at), use, depth - 1);
  }

  void add_optimizer(PyObject* optimizer) {
    add_all_in(stored_attribute(optimizer, "state").get(), TW_USE_OPTIMIZER, 1 + kDeepestState);
    const Reference groups = stored_attribute(optimizer, "param_groups");
    for (Py_ssize_t at = 0;
         groups && PyList_CheckExact(groups.get()) && at < PyList_GET_SIZE(groups.get()); ++at)
      add_all_in(item(PyList_GET_ITEM(groups.get(), at), "params").get(), TW_USE_PARAMETER, 2);
  }

  Reference tensor_ = class_in("torch", "Tensor");
  Reference parameter_ = class_in("torch.nn.parameter", "Parameter");
  Reference optimizer_ = class_in("torch.optim.optimizer", "Optimizer");
  std::unordered_map<std::uint64_t, tw_use> uses_;
};

}  // namespace

void take_census() noexcept try {
  const Reference collector = loaded_module("gc");  // torch has imported it.
  if (tw_followed_steps() < 0 || !collector || PyErr_Occurred() != nullptr) return;
  const Clock::time_point start = Clock::now();
  const HooksSuspended suspended;
  static tw_name* const kName =
      tw_intern(TW_C_CALL, as_text(std::string_view("tracewick: looking for kept tensors")), {}, 0);
  Census census;
  if (!extras().annotations_only) tw_enter(kName, &census);
  // The list may delay the release of another thread's objects, but not of this thread's.
  if (const Reference objects = call_method(collector.get(), "get_objects", nullptr);
      objects && PyList_CheckExact(objects.get())) {
    census.add_objects(objects.get());
    const std::vector<tw_block_use> uses = census.uses();
    tw_classify_blocks(uses.data(), uses.size());
  }
  tw_leave(&census);
  next_census = start + (kCensusTimeOneIn * (Clock::now() - start));
} catch (const std::bad_alloc&) {
  tw_count_loss("no_space", 1);
}

void take_census_if_due() noexcept {
  static std::atomic<std::int64_t> steps_at_last = -1;
  const std::int64_t steps = tw_followed_steps();
  if (steps < 0 || steps_at_last.exchange(steps) == steps) return;
  if (steps == 0 || steps == kStepOfSecondCensus || Clock::now() >= next_census.load())
    take_census();
}

}  // namespace tracewick::cpython
