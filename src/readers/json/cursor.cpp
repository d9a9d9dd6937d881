#include "readers/json/cursor.hpp"

#include <simdjson.h>

#include <algorithm>
#include <new>

namespace tracewick::readers::json {

struct Tokenizer::Kernel {
  std::unique_ptr<simdjson::internal::dom_parser_implementation> parser;
};

Tokenizer::Tokenizer() : kernel_(std::make_unique<Kernel>()) {}
Tokenizer::~Tokenizer() = default;

Cursor Tokenizer::tokens(std::string_view text) {
  if (text.empty()) return {};
  auto& parser = kernel_->parser;
  if (!parser || parser->capacity() < text.size()) {
    const std::size_t capacity = std::max<std::size_t>(4096, text.size() + (text.size() / 4));
    if (simdjson::get_active_implementation()->create_dom_parser_implementation(
            capacity, 1, parser) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
  }
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  if (parser->stage1(bytes, text.size(), simdjson::stage1_mode::regular) != simdjson::SUCCESS) {
    return {};
  }
  return {std::to_address(text.begin()), parser->structural_indexes.get(),
          parser->n_structural_indexes};
}

}  // namespace tracewick::readers::json
