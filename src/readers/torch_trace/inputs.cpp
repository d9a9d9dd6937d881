#include "readers/torch_trace/inputs.hpp"

#include <cctype>
#include <unordered_map>
#include <vector>

#include "trace/text.hpp"

namespace tracewick::readers::torch_trace {
namespace {

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// `L['xs'][0]`, the argument `L_xs_0_` and the node `l_xs_0_` all become `l_xs_0`.
std::string key_of(std::string_view name) {
  std::string key;
  for (const char c : name) {
    if (is_alphanumeric(c)) {
      key += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    } else if (!key.empty() && key.back() != '_') {
      key += '_';
    }
  }
  if (key.ends_with('_')) key.pop_back();
  return key;
}

bool belongs_to_module(std::string_view key) {
  return key.find("_parameters_") != std::string::npos ||
         key.find("_buffers_") != std::string::npos;
}

/// As the user's code spells it: `xs[0]` for `L['xs'][0]`.
std::string name_of_source(std::string source) {
  const std::size_t end = source.find("']");
  if (end == std::string::npos || (!source.starts_with("L['") && !source.starts_with("G['"))) {
    return source;
  }
  return source.erase(end, 2).erase(0, 3);
}

std::string name_of_argument(std::string_view argument) {
  if (argument.starts_with("L_") || argument.starts_with("G_")) argument.remove_prefix(2);
  if (argument.ends_with('_')) argument.remove_suffix(1);
  return trace::valid_utf8(argument);
}

std::string sizes_in(const json::Value& list) {
  std::string text;
  for (const json::Value::Child& size : list.children()) {
    text.append(text.empty() ? "" : ", ").append(json::to_text(size.second));
  }
  return "[" + text + "]";
}

struct Argument {
  std::string_view name;
  bool is_symbol = false;
  std::string_view text;
};

/// From `def forward(self, s0: "Sym(s0)", L_x_: "f32[s0, 4]"):`.
std::vector<Argument> arguments_in(std::string_view code) {
  constexpr std::string_view kOpening = "def forward(";
  std::vector<Argument> arguments;
  const std::size_t opening = code.find(kOpening);
  if (opening == std::string::npos) return arguments;
  std::size_t start = opening + kOpening.size();
  bool quoted = false;
  for (std::size_t at = start; at < code.size(); ++at) {
    quoted = quoted != (code[at] == '"');
    if (quoted || (code[at] != ',' && code[at] != ')')) continue;
    const std::string_view text = code.substr(start, at - start);
    if (const std::size_t first = text.find_first_not_of(" \n"); first != std::string::npos) {
      arguments.push_back({text.substr(first, text.find_first_of(" :", first) - first),
                           text.find("Sym") < text.find('[') && text.find(':') < text.rfind("Sym"),
                           text});
    }
    if (code[at] == ')') break;
    start = at + 1;
  }
  return arguments;
}

std::pair<std::int64_t, std::int64_t> id_of(const json::Value& description) {
  return {description.integer("describer_id").value_or(0), description.integer("id").value_or(0)};
}

}  // namespace

void Inputs::show(const std::string& name, const std::string& sizes, std::string& shape) {
  constexpr std::size_t kMostInputs = 12;  // As in our own recordings.
  if (++shown_ <= kMostInputs) {
    shape.append(shape.empty() ? "" : ", ").append(name).append(sizes);
    return;
  }
  if (shown_ > kMostInputs + 1) shape.resize(shape.rfind(", and "));
  shape += ", and " + std::to_string(shown_ - kMostInputs) + " more";
}

void Inputs::add_tensor(const json::Value& tensor) {
  by_id_[id_of(tensor)] = {.sizes = sizes_in(tensor["size"]),
                           .is_parameter = tensor.raw("is_parameter") == "true"};
}

void Inputs::add_source(const json::Value& source, trace::Compilation& compilation) {
  const auto described = by_id_.find(id_of(source));
  if (described == by_id_.end()) return;
  const std::string text = source.text("source");
  const auto [entry, added] = by_argument_.try_emplace(key_of(text), described->second);
  auto& [key, tensor] = *entry;
  tensor.name = name_of_source(text);
  if (added && !has_graph_ && !tensor.is_parameter && !belongs_to_module(key)) {
    show(tensor.name, tensor.sizes, compilation.shape);
  }
}

void Inputs::add_graph(const json::Value& sizes, std::string_view code,
                       trace::Compilation& compilation) {
  const std::vector<Argument> arguments = arguments_in(code);
  if (arguments.empty()) return;
  std::unordered_map<std::string, std::string_view> sizes_by_key;
  for (const auto& [node, list] : sizes.children()) sizes_by_key.try_emplace(key_of(node), list);
  has_graph_ = true;
  shown_ = 0;
  compilation.shape.clear();
  compilation.symbolic = false;
  for (const Argument& argument : arguments) {
    compilation.symbolic = compilation.symbolic || argument.is_symbol;
    const std::string key = key_of(argument.name);
    const auto list = sizes_by_key.find(key);
    if (list == sizes_by_key.end()) continue;
    if (list->second.find('"') != std::string::npos) compilation.symbolic = true;
    const auto known = by_argument_.find(key);
    const bool is_known = known != by_argument_.end();
    if (belongs_to_module(key) || (is_known && known->second.is_parameter)) continue;
    show(is_known ? known->second.name : name_of_argument(argument.name),
         sizes_in(json::Value(list->second)), compilation.shape);
  }
}

void Inputs::add_annotated(std::string_view code, trace::Compilation& compilation) {
  if (std::exchange(has_graph_, true)) return;
  for (const Argument& argument : arguments_in(code)) {
    compilation.symbolic = compilation.symbolic || argument.is_symbol;
    const std::size_t start = argument.text.find('[');
    const std::size_t end = argument.text.find(']', start);
    if (end == std::string::npos) continue;
    show(trace::valid_utf8(argument.name),
         trace::valid_utf8(argument.text.substr(start, end + 1 - start)), compilation.shape);
  }
}

}  // namespace tracewick::readers::torch_trace
