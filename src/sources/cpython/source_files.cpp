#include "sources/cpython/source_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "recorder/api.h"
#include "sources/cpython/objects.hpp"

namespace tracewick::cpython {
namespace {

constexpr off_t kLargestFile = off_t{2} << 20U;
/// The job's own files and installed ones each get this much, since the installed come first and
/// are many.
constexpr std::int64_t kMostBytes = std::int64_t{32} << 20U;

struct Allowance {
  std::atomic<std::uint32_t> epoch = 0;
  std::atomic<std::int64_t> used = 0;

  bool take(std::int64_t bytes) {
    if (epoch.exchange(tw_epoch()) != tw_epoch()) used = 0;
    return (used += bytes) <= kMostBytes;
  }
};
constinit std::array<Allowance, 2> allowances;

bool is_first_time(const std::string& copy) {
  static PyObject* const seen = checked(PySet_New(nullptr)).release();
  const Reference key = checked(PyBytes_FromString(copy.c_str()));
  if (seen == nullptr || !key || PySet_Contains(seen, key.get()) != 0) return false;
  if (PySet_Add(seen, key.get()) != 0) PyErr_Clear();
  return true;
}

/// A notebook's cell has no file, but leaves its lines in `linecache`.
std::optional<std::string> cached_lines(PyObject* file) {
  const Reference entry =
      item(stored_attribute(loaded_module("linecache").get(), "cache").get(), file);
  if (!entry || !PyTuple_Check(entry.get()) || PyTuple_GET_SIZE(entry.get()) < 3) return {};
  PyObject* const lines = PyTuple_GET_ITEM(entry.get(), 2);
  if (!PyList_CheckExact(lines)) return {};
  return utf8(checked(PyUnicode_Join(checked(PyUnicode_FromString("")).get(), lines)).get());
}

/// A file that is too large gives `kLargestFile + 1` bytes.
std::optional<std::string> read_file(const std::filesystem::path& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  std::string text(std::min(facts.st_size, kLargestFile + 1), '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const bool is_whole = read(file, text.data(), text.size()) == std::ssize(text);
  close(file);
  return is_whole ? std::optional(std::move(text)) : std::nullopt;
}

bool write_file(const std::string& path, std::size_t first_new_folder, const std::string& text) {
  for (std::size_t slash = path.find('/', first_new_folder); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), S_IRWXU);
  }
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return errno == EEXIST;
  const bool is_whole = write(file, text.data(), text.size()) == std::ssize(text);
  close(file);
  if (!is_whole) unlink(path.c_str());
  return is_whole;
}

}  // namespace

void keep_source(PyCodeObject* code, const std::string& folder) {
  const Reference name = checked(PyUnicode_EncodeFSDefault(code->co_filename));
  if (!name) return;
  const std::string file = PyBytes_AS_STRING(name.get());
  if (file.starts_with('<')) return;
  const bool is_installed = file.find("/lib/python3") != std::string::npos ||
                            file.find("-packages/") != std::string::npos;
  // Importing torch runs thousands of files, but calls functions in few.
  if (is_installed && (code->co_flags & CO_OPTIMIZED) == 0) return;
  const std::string copy = folder + std::filesystem::path("/" + file).lexically_normal().string();
  if (!is_first_time(copy)) return;

  const int saved_errno = errno;
  std::optional<std::string> text = read_file(file);
  if (!text) text = cached_lines(code->co_filename);
  if (text && (std::ssize(*text) > kLargestFile ||
               !allowances[is_installed ? 1 : 0].take(std::ssize(*text)) ||
               !write_file(copy, folder.size(), *text))) {
    tw_count_loss("source_not_kept", 1);
  }
  errno = saved_errno;
}

}  // namespace tracewick::cpython
