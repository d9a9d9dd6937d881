#include "analysis/code_names.hpp"

#include <algorithm>
#include <array>

namespace tracewick::analysis {

bool is_users_file(std::string_view file) {
  // Kineto cuts the start off a library's path.
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"<frozen", "<string>", "torch/", "torchvision/", "numpy/", "PIL/", "multiprocessing/"});
  constexpr auto kFolders = std::to_array<std::string_view>(
      {"site-packages/", "dist-packages/", "/lib/python3", "/lib64/python3"});
  return !file.empty() &&
         std::ranges::none_of(kStarts, [&](auto start) { return file.starts_with(start); }) &&
         std::ranges::none_of(kFolders,
                              [&](auto part) { return file.find(part) != std::string_view::npos; });
}

}  // namespace tracewick::analysis
