#include "analysis/model/efficiency_scan.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "analysis/model/module_scan.hpp"
#include "analysis/model/scans.hpp"
#include "trace/join.hpp"

namespace tracewick::analysis::model {
namespace {

/// If inner operators account for this share of an operator's FLOPs, they are counted instead.
constexpr double kAllItsFlops = 0.99;

class WorkScan {
 public:
  explicit WorkScan(const Input& input)
      : input_(input), part_(input.part), kinds_(part_.names.size()) {
    result_.steps.resize(input.process.steps.list.size() + 1);
    for (trace::NameId id = 0; id < kinds_.size(); ++id) {
      if (part_.names.category(id) == trace::Category::kOperator)
        kinds_[id] = trace::kind_of_operator(part_.names[id].text);
      reads_sparse_[id] = trace::reads_sparse_tensor(part_.names[id].text);
    }
  }

  ProcessWork run() && {
    for (const trace::Track* const track : threads_of(input_.process)) {
      is_loop_ = track == input_.process.loop_thread();
      backward_until_ = recomputes_until_ = trace::kAllTime.start;
      part_.for_each_slice(*track, [this](const trace::Slice& slice) { add(slice); });
      leave_before(trace::kAllTime.end);
    }
    return std::move(result_);
  }

 private:
  using MaybeWork = std::optional<trace::OperatorWork>;

  struct Call {
    trace::Slice slice;
    const trace::OperatorWork* work = nullptr;
    bool is_in_backward = false;
    bool is_recomputed = false;
    std::size_t first_counted = 0;  ///< `counted_` from this index on is inside this call.
    Launched launched;
  };

  void add(const trace::Slice& slice) {
    const trace::Category category = part_.names.category(slice.name);
    if (category == trace::Category::kFunction) {
      if (slice.start < backward_until_ && may_call_module(part_.names.role(slice.name)))
        recomputes_until_ = std::max(recomputes_until_, slice.end);
      return;
    }
    if (slice.has(trace::flag::kInstant)) return;
    if (is_api_call(category)) add_launch(slice);
    if (category != trace::Category::kOperator) return;
    leave_before(slice.start);
    if (part_.names.role(slice.name) == trace::Role::kBackward)
      backward_until_ = std::max(backward_until_, slice.end);
    Call call{slice, nullptr, slice.start < backward_until_, slice.start < recomputes_until_,
              counted_.size()};
    const bool has_shapes = has_shapes_of(slice.detail);
    has_shapes_ = has_shapes_ || has_shapes;
    if (const std::optional<trace::OperatorKind> kind = kinds_[slice.name]; kind && has_shapes) {
      call.work = work_of(slice);
    } else if (kind && counts_flops(*kind)) {
      lacks_shapes_ = true;
    }
    // The formulas are for dense tensors.
    if (reads_sparse_[slice.name]) {
      for (Call& outer : stack_) outer.work = nullptr;
    }
    stack_.push_back(call);
  }

  void add_launch(const trace::Slice& slice) {
    const Launched launched = input_.model->launched_by(slice);
    if (launched.computing == 0) return;
    leave_before(slice.start);
    if (!stack_.empty()) return add_to(stack_.back().launched, launched);
    if (StepWork& step = step_at(slice.start); &step != &result_.steps.back())
      step.on_gpu += launched.computing;
  }

  static void add_to(Launched& sum, const Launched& more) {
    sum.computing += more.computing;
    sum.uses_tf32 = sum.uses_tf32 || more.uses_tf32;
  }

  bool has_shapes_of(trace::DetailId id) {
    if (id == trace::kNoDetail) return false;
    std::optional<bool>& known = with_shapes_[id];
    if (!known) known = part_.details.text(id, trace::argument::kInputDims).has_value();
    return *known;
  }

  const trace::OperatorWork* work_of(const trace::Slice& slice) {
    const auto [known, is_new] =
        works_.try_emplace((std::uint64_t{slice.name} << 32U) | slice.detail);
    MaybeWork& work = known->second;
    if (is_new) work = trace::work_of(part_.names[slice.name].text, part_.details, slice.detail);
    return work ? &*work : nullptr;
  }

  StepWork& step_at(Nanos time) {
    return result_.steps[input_.process.steps.index_at(time).value_or(result_.steps.size() - 1)];
  }

  void leave_before(Nanos time) {
    while (!stack_.empty() && stack_.back().slice.end <= time) {
      const Call call = stack_.back();
      stack_.pop_back();
      if (call.work != nullptr) weigh(call);
      stack_.empty() ? count_outermost(call) : add_to(stack_.back().launched, call.launched);
    }
  }

  /// Inner operators that only move memory, such as a bias's copy, are part of this one's work.
  void weigh(const Call& call) {
    double inner_flops = 0;
    for (const Call& inner : std::span(counted_).subspan(call.first_counted))
      inner_flops += inner.work->flops;
    if (inner_flops > 0 && inner_flops >= kAllItsFlops * call.work->flops) return;
    counted_.resize(call.first_counted);
    counted_.push_back(call);
  }

  void count_outermost(const Call& outermost) {
    const bool has_shapes = std::exchange(has_shapes_, false);
    const bool lacks_shapes = std::exchange(lacks_shapes_, false);
    if (!has_shapes && !lacks_shapes && outermost.launched.computing == 0) return;
    StepWork& step = step_at(outermost.slice.start);
    step.has_shapes = step.has_shapes || has_shapes;
    step.lacks_shapes = step.lacks_shapes || lacks_shapes;
    if (has_shapes || &step != &result_.steps.back()) {
      step.on_host += outermost.slice.interval().length();
      step.on_gpu += outermost.launched.computing;
    }
    const bool evaluates = !counted_.empty() && is_loop_ &&
                           input_.model->phases.at(outermost.slice.start) == Phase::kEvaluation;
    for (const Call& call : counted_) {
      const bool on_gpu = call.launched.computing != 0;
      // The call's kernels are unknown, as during the capture of a graph.
      if (!on_gpu && input_.gpu != nullptr) continue;
      const Nanos time = on_gpu ? call.launched.computing : call.slice.interval().length();
      (on_gpu ? step.counted_on_gpu : step.counted_on_host) += time;
      if (!evaluates) (call.is_recomputed ? step.recomputed_flops : step.flops) += call.work->flops;
      ShapeTotals one{1, call.work->flops, call.work->bytes, time};
      trace::join(totals_of(call, on_gpu), one);
    }
    counted_.clear();
  }

  ShapeTotals& totals_of(const Call& call, bool on_gpu) {
    ShapeTotals*& totals = totals_[{call.work, call.is_in_backward, call.launched.uses_tf32}];
    if (totals != nullptr) return *totals;
    ShapeKey key = key_of(part_, call.slice, *call.work, call.is_in_backward);
    key.device = device_of(input_.process, on_gpu);
    if (key.precision == "fp32" && call.launched.uses_tf32) key.precision = "tf32";
    return *(totals = &result_.shapes[key]);
  }

  const Input& input_;
  const trace::Part& part_;
  std::vector<std::optional<trace::OperatorKind>> kinds_;
  std::vector<bool> reads_sparse_ = std::vector<bool>(kinds_.size());
  std::vector<std::optional<bool>> with_shapes_ = decltype(with_shapes_)(part_.details.size());
  std::unordered_map<std::uint64_t, MaybeWork> works_;
  std::map<std::tuple<const trace::OperatorWork*, bool, bool>, ShapeTotals*> totals_;
  ProcessWork result_;

  bool is_loop_ = false;
  Nanos backward_until_ = 0;
  Nanos recomputes_until_ = 0;
  std::vector<Call> stack_;
  // These describe the current outermost operator.
  std::vector<Call> counted_;
  bool has_shapes_ = false;
  bool lacks_shapes_ = false;
};

}  // namespace

ProcessWork scan_work(const Input& input) { return WorkScan(input).run(); }

}  // namespace tracewick::analysis::model
