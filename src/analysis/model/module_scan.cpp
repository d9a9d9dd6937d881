#include "analysis/model/module_scan.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "analysis/model/scans.hpp"
#include "analysis/node_makers.hpp"

namespace tracewick::analysis::model {
namespace {

/// Deeper calls count for the module at this depth, which bounds the work for each call.
constexpr std::size_t kDeepestScope = 64;

class ModuleScan {
 public:
  ModuleScan(const Input& input, Modules& modules)
      : input_(input), modules_(modules), kinds_(input.part.names.size()) {
    const trace::Names& names = input.part.names;
    for (trace::NameId id = 0; id < names.size(); ++id) {
      const trace::Category category = names.category(id);
      if (may_call_module(names.role(id))) kinds_[id] = Kind::kModule;
      if (category == trace::Category::kCompile || category == trace::Category::kGarbageCollection)
        kinds_[id] = Kind::kInterruption;
      if (names.role(id) == trace::Role::kCompiledRegion) kinds_[id] = Kind::kCompiled;
      if (is_api_call(category)) kinds_[id] = Kind::kLaunch;
      if (names.role(id) == trace::Role::kBackward)
        kinds_[id] = evaluates_node(names[id]) ? Kind::kNode : Kind::kInNode;
    }
  }

  void run() {
    if (std::ranges::count(kinds_, Kind::kModule) == 0) return;
    find_muting();
    for (const trace::Track* const track : threads_of(input_.process)) {
      is_loop_ = track == input_.process.loop_thread();
      own_makers_ = {};
      input_.part.scan(*track, [this](const trace::SliceBatch& batch) {
        for (std::size_t row = 0; row < batch.size(); ++row) {
          if (kinds_[batch.names[row]] != Kind::kOther || batch.links[row] != 0) add(batch[row]);
        }
      });
      leave_before(trace::kAllTime.end);
    }
    if (scopes_.empty()) return;
    const trace::Process& process = input_.process;
    modules_.steady_steps += std::ranges::count_if(
        process.steps.list, [this](const auto& step) { return counts(step); });
    modules_.has_gpu |= input_.gpu != nullptr;
    modules_.lacks_events |= process.has_lost_events() || !process.omissions.gaps.empty() ||
                             muted_at_ != trace::kAllTime.end;
    modules_.lacks_sequences |= has_nodes_ && !has_sequences_;
  }

 private:
  enum class Kind : std::uint8_t {
    kOther,
    kModule,
    kNode,
    kInNode,
    kInterruption,
    kLaunch,
    kCompiled
  };
  using Figure = Nanos ModuleTimes::*;

  /// A module, as called from the chain `outer`.
  struct Scope {
    std::uint32_t outer;
    ModuleTotals* totals;
    const std::string* path;
    bool is_repeated;  ///< The chain has this module further out too.
  };

  /// A module's call, a backward node, or an interruption (a compilation or garbage collection),
  /// whose time belongs to no module.
  struct Frame {
    Interval time;
    Kind kind;
    std::uint32_t scope = kNoScope;
    Figure figure = nullptr;
    bool is_steady = false;
    bool knows_scope = true;
    Nanos in_inner_frames = 0;
    Nanos gpu = 0;
  };

  [[nodiscard]] NodeMakers& makers() { return is_loop_ ? loops_makers_ : own_makers_; }

  void add(const trace::Slice& slice) {
    if (slice.has(trace::flag::kInstant | trace::flag::kInherited)) return;
    leave_before(slice.start);
    const Kind kind = kinds_[slice.name];
    const Kind outer = stack_.empty() ? Kind::kOther : stack_.back().kind;
    if (outer == Kind::kInterruption || stack_.size() >= kDeepestScope) return;
    if (kind == Kind::kModule) return enter_module(slice);
    if (kind == Kind::kInterruption) return stack_.push_back({slice.interval(), kind});
    if (kind == Kind::kCompiled && outer == Kind::kModule)
      scopes_[stack_.back().scope].totals->is_compiled = true;
    if (kind == Kind::kLaunch && !stack_.empty())
      stack_.back().gpu += input_.model->launched_by(slice).time;
    if (kind == Kind::kNode || (kind == Kind::kInNode && stack_.empty())) enter_node(slice);
    const std::optional<std::int64_t> number = slice.sequence();
    if (!number) return;
    has_sequences_ = true;
    const bool is_node = kind == Kind::kNode || kind == Kind::kInNode;
    if (!is_node || stack_.empty() || stack_.back().kind != Kind::kNode)
      return makers().add(*number, stack_.empty() ? kNoScope : stack_.back().scope);
    if (std::exchange(stack_.back().knows_scope, true)) return;
    // A nested backward pass runs the nodes that its own thread's recomputation created.
    stack_.back().scope = (open_nodes_ > 1 ? makers() : loops_makers_).scope_of(*number);
  }

  [[nodiscard]] bool is_steady(Nanos time) const {
    const trace::Steps& steps = input_.process.steps;
    const std::optional<std::size_t> at = steps.index_at(time);
    if (!at) return steps.list.empty();
    return counts(steps.list[*at]);
  }

  [[nodiscard]] bool counts(const trace::Step& step) const {
    return step.is_steady() && (step.events != trace::StepEvents::kGone || !needs_operators_) &&
           step.host.end <= muted_at_;
  }

  /// Finds when a budget muted the calls of modules, taken to be at the last recorded call.
  void find_muting() {
    const auto calls_module = [this](trace::NameId id) { return kinds_[id] == Kind::kModule; };
    if (std::ranges::none_of(input_.process.omissions.muted, calls_module)) return;
    muted_at_ = trace::kAllTime.start;
    for (const trace::Track* const track : threads_of(input_.process)) {
      input_.part.for_each_slice(*track, [&](const trace::Slice& slice) {
        if (calls_module(slice.name) && !module_of(input_.part, slice).empty())
          muted_at_ = std::max(muted_at_, slice.start);
      });
    }
    // If no step until then has operators, count the steps anyway, for their forward passes.
    needs_operators_ = input_.process.has_lost_events() ||
                       std::ranges::any_of(input_.process.steps.list,
                                           [this](const auto& step) { return counts(step); });
  }

  /// A node that accumulates a gradient has no sequence number, so it takes the previous node's
  /// scope.
  void enter_node(const trace::Slice& slice) {
    has_nodes_ = true;
    ++open_nodes_;
    stack_.push_back({slice.interval(), Kind::kNode, last_nodes_scope_, &ModuleTimes::backward,
                      is_steady(slice.start), false});
  }

  void enter_module(const trace::Slice& slice) {
    const std::string_view name = module_of(input_.part, slice);
    if (name.empty()) return;
    const bool is_inner = !stack_.empty() && stack_.back().kind == Kind::kModule;
    Frame frame = is_inner ? Frame{slice.interval(), Kind::kModule, stack_.back().scope,
                                   stack_.back().figure, stack_.back().is_steady}
                           : Frame{slice.interval(), Kind::kModule, kNoScope, &ModuleTimes::forward,
                                   is_steady(slice.start)};
    if (!is_inner && open_nodes_ != 0) frame.figure = &ModuleTimes::recomputation;
    if (!is_inner && is_loop_ && input_.model->phases.at(slice.start) == Phase::kEvaluation)
      frame.figure = &ModuleTimes::evaluation;
    const auto first = first_scopes_.find(name.data());
    const bool recomputes = !is_inner && open_nodes_ != 0 && first != first_scopes_.end();
    frame.scope = recomputes ? first->second : scope_for(name, frame.scope);
    const Scope& scope = scopes_[frame.scope];
    // torch.compile's wrapper has the name of the module inside it.
    const bool is_wrapped = is_inner && scopes_[stack_.back().scope].totals == scope.totals;
    if (frame.figure == &ModuleTimes::forward && !is_wrapped && !slice.has(trace::flag::kContinued))
      ++scope.totals->calls;
    stack_.push_back(frame);
  }

  /// Names are interned in the part's tables, so a name's address identifies it.
  std::uint32_t scope_for(std::string_view name, std::uint32_t outer) {
    const auto [known, is_new] = scope_ids_.try_emplace({name.data(), outer}, scopes_.size());
    if (!is_new) return known->second;
    const auto [first, is_first] = first_scopes_.try_emplace(name.data(), known->second);
    std::string path = is_first ? std::string(name) : *scopes_[first->second].path;
    // torch.profiler has only each module's class and number.
    if (is_first && !input_.process.costs && outer != kNoScope)
      path = *scopes_[outer].path + "." + path;
    auto& [stored_path, totals] = *modules_.by_path.try_emplace(std::move(path)).first;
    bool is_repeated = false;
    for (std::uint32_t at = outer; at != kNoScope; at = scopes_[at].outer)
      is_repeated |= scopes_[at].totals == &totals;
    scopes_.push_back({outer, &totals, &stored_path, is_repeated});
    return known->second;
  }

  /// Closes the frames that have ended, and adds each one's self time to all modules of its chain.
  void leave_before(Nanos time) {
    for (; !stack_.empty() && stack_.back().time.end <= time; stack_.pop_back()) {
      const Frame& frame = stack_.back();
      if (stack_.size() > 1) stack_.end()[-2].in_inner_frames += frame.time.length();
      if (frame.kind == Kind::kNode) {
        --open_nodes_;
        last_nodes_scope_ = frame.scope;
      }
      const Nanos own = std::max<Nanos>(0, frame.time.length() - frame.in_inner_frames);
      const bool counts_in_step = frame.is_steady && frame.figure != &ModuleTimes::evaluation;
      for (std::uint32_t at = frame.scope; at != kNoScope; at = scopes_[at].outer) {
        if (scopes_[at].is_repeated) continue;
        ModuleTotals& totals = *scopes_[at].totals;
        totals.host.*frame.figure += own;
        totals.gpu.*frame.figure += frame.gpu;
        totals.host.in_steady_steps += counts_in_step ? own : 0;
        totals.gpu.in_steady_steps += counts_in_step ? frame.gpu : 0;
      }
    }
  }

  const Input& input_;
  Modules& modules_;
  std::vector<Kind> kinds_;
  std::vector<Scope> scopes_;
  std::map<std::pair<const char*, std::uint32_t>, std::uint32_t> scope_ids_;
  std::unordered_map<const char*, std::uint32_t> first_scopes_;
  NodeMakers loops_makers_;
  NodeMakers own_makers_;
  std::vector<Frame> stack_;
  std::size_t open_nodes_ = 0;
  std::uint32_t last_nodes_scope_ = kNoScope;
  Nanos muted_at_ = trace::kAllTime.end;
  bool needs_operators_ = true;
  bool is_loop_ = false;
  bool has_nodes_ = false;
  bool has_sequences_ = false;
};

}  // namespace

void scan_modules(const Input& input, Modules& modules) { ModuleScan(input, modules).run(); }

}  // namespace tracewick::analysis::model
