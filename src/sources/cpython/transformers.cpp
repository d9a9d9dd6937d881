#include "sources/cpython/transformers.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/serving.hpp"
#include "sources/cpython/greenlets.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/tensors.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython {
namespace {

constexpr std::string_view kGenerateName = "generate";

/// Null outside `generate`, and in an inner call of it.
GenerateCall* outermost_generate() {
  GenerateCall& call = greenlet_locals().generate_call;
  return call.epoch == tw_epoch() && call.depth == 1 ? &call : nullptr;
}

OpenRequest* request_of(GenerateCall& call) {
  return call.own.is_open() ? &call.own : marked_request();
}

std::vector<std::int64_t> sizes_of_variable(PyFrameObject* frame, const char* name) {
  const Reference tensor = variable(frame, name);
  return tensor ? tensor_sizes(tensor.get()) : std::vector<std::int64_t>();
}

void enter_generate() {
  GenerateCall& call = greenlet_locals().generate_call;
  if (call.epoch == tw_epoch() && call.depth != 0) {
    ++call.depth;
    return;
  }
  call = {.epoch = tw_epoch(), .depth = 1, .step_start = tw_ticks()};
  if (OpenRequest* const marked = marked_request()) return marked->schedule(call.step_start);
  call.own.work_here();
  call.own.begin(TW_GENERATE_REQUEST, kGenerateName);
}

/// `generate` has prepared its inputs when it asks for its stopping criteria.
void read_prompt_sizes() {
  GenerateCall* const call = outermost_generate();
  PyFrameObject* const frame = PyEval_GetFrame();
  if (call == nullptr || frame == nullptr) return;
  const Reference caller = checked(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  auto* const generate = reinterpret_cast<PyFrameObject*>(caller.get());
  const std::vector<std::int64_t> inputs = sizes_of_variable(generate, "inputs_tensor");
  const std::vector<std::int64_t> ids = sizes_of_variable(generate, "input_ids");
  if (inputs.empty() || ids.size() != 2) return;
  const Reference config = variable(generate, "generation_config");
  const Reference copies = stored_attribute(config.get(), "num_return_sequences");
  call->lacks_cache = stored_attribute(config.get(), "use_cache").get() == Py_False;
  call->sequences = std::max<std::int64_t>(1, inputs[0] * as_count(copies.get()).value_or(1));
  call->length = call->checked_length = ids[1];
  // The input of a model for speech or images has no tokens.
  const std::string input_name = utf8(variable(generate, "model_input_name").get());
  if (inputs.size() > 1 && (input_name == "input_ids" || input_name == "inputs_embeds"))
    call->input_tokens = inputs[0] * inputs[1];

  OpenRequest* const request = request_of(*call);
  if (request == nullptr) return;
  if (!request->has_marked_tokens) request->record.sequences = call->sequences;
  if (request->record.input_tokens < 0) request->record.input_tokens = call->input_tokens;
}

/// Every way of decoding gives its `StoppingCriteriaList` the sequences with their new tokens.
void read_sequence_length() {
  GenerateCall* const call = outermost_generate();
  PyFrameObject* const frame = PyEval_GetFrame();
  if (call == nullptr || frame == nullptr || code_of(frame)->co_argcount < 2) return;
  if (const Reference self = variable_at(frame, 0); !self || !PyList_Check(self.get())) return;
  const std::vector<std::int64_t> ids = sizes_of_variable(frame, "input_ids");
  if (ids.size() == 2) call->checked_length = ids[1];
}

/// A step ends when the loop has checked whether to go on: only that check waits for the GPU.
void end_generate_step(bool /*raised*/) {
  GenerateCall* const call = outermost_generate();
  if (call == nullptr || call->length < 0 || call->checked_length <= call->length) return;
  const std::uint64_t now = tw_ticks();
  const std::int64_t tokens =
      call->sequences * (call->checked_length - std::exchange(call->length, call->checked_length));
  tw_engine_step step{.start = std::exchange(call->step_start, now), .end = now};
  if (std::exchange(call->has_prefilled, true)) {
    step.decode_sequences = call->sequences;
    step.decode_tokens = static_cast<std::int32_t>(
        call->lacks_cache ? call->sequences * (call->length - 1) : tokens);
  } else {
    step.prefill_sequences = call->sequences;
    step.prefill_tokens = static_cast<std::int32_t>(call->input_tokens);
  }
  tw_note_engine_step(step);
  OpenRequest* const request = request_of(*call);
  if (request != nullptr && !request->has_marked_tokens) request->add_tokens(tokens, now);
}

void leave_generate(bool raised) {
  GenerateCall& call = greenlet_locals().generate_call;
  if (call.epoch != tw_epoch() || call.depth == 0) return;
  end_generate_step(raised);  // A loop may leave without asking again.
  if (--call.depth == 0) call.own.end(kGenerateName, raised);
}

}  // namespace

void watch_transformers() {
  constexpr std::string_view kLoops = "/transformers/generation/utils.py";
  declare_watch(kLoops, "generate").native = {enter_generate, leave_generate};
  declare_watch(kLoops, "_get_stopping_criteria").native = {read_prompt_sizes};
  declare_watch(kLoops, "_has_unfinished_sequences").native = {.leave = end_generate_step};
  declare_watch("/transformers/generation/stopping_criteria.py", "__call__").native = {
      read_sequence_length};
}

}  // namespace tracewick::cpython
