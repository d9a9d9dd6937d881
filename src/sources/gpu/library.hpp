#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tracewick::gpu {

/// Why native capture cannot start. `what()` says it in words.
class Unavailable : public std::runtime_error {
 public:
  Unavailable(const char* loss, const std::string& detail)
      : std::runtime_error(detail), loss_(loss) {}
  /// Declared in trace/loss_kinds.hpp.
  [[nodiscard]] const char* loss() const { return loss_; }

 private:
  const char* loss_;
};

/// A vendor's library. It is never closed, since its threads and exit handlers outlive us.
class Library {
 public:
  /// Throws `Unavailable` with `loss`.
  Library(std::string path, const char* loss);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Null if the library lacks it.
  [[nodiscard]] void* find(const char* symbol) const;
  /// Throws `Unavailable` if the library lacks it.
  [[nodiscard]] void* need(const char* symbol) const;

 private:
  std::string path_;
  void* handle_;
};

template <typename Signature>
class Function;

/// A typed pointer to a function of a vendor's library.
template <typename Result, typename... Arguments>
class Function<Result(Arguments...)> {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): declarations read `f = library.need("f")`.
  Function(void* address) : pointer_(reinterpret_cast<Result (*)(Arguments...)>(address)) {}

  explicit operator bool() const { return pointer_ != nullptr; }
  Result operator()(Arguments... arguments) const { return pointer_(arguments...); }

 private:
  Result (*pointer_)(Arguments...);
};

/// The first library loaded whose file name begins with `prefix`, or an empty path.
std::string loaded_library(std::string_view prefix);

/// Throws `Unavailable` unless `status` is 0, which means success to every vendor.
inline void check(int status, const char* call) {
  if (status == 0) return;
  throw Unavailable("gpu_refused", std::string(call) + " gave error " + std::to_string(status));
}

}  // namespace tracewick::gpu
