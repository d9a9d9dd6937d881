#include "sources/cuda/raw_buffers.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string_view>

#include "sources/cuda/records.hpp"

namespace tracewick::cuda {
namespace {

void append_entry(std::string& out, char tag, uint64_t key, std::string_view bytes) {
  const std::array<uint64_t, 3> header{static_cast<uint64_t>(tag), key, bytes.size()};
  out.append(reinterpret_cast<const char*>(header.data()), sizeof header).append(bytes);
}

}  // namespace

RawBuffers::RawBuffers(const Cupti& cupti, const Decoder& decoder)
    : cupti_(cupti), decoder_(decoder) {
  const char* const folder = std::getenv("TRACEWICK_SAVE_CUPTI");
  if (folder == nullptr || *folder == '\0') return;
  std::error_code ignored;
  path_ = std::filesystem::absolute(folder, ignored) / (std::to_string(getpid()) + ".cupti");
}

void RawBuffers::save(std::span<uint8_t> buffer, uint32_t version) {
  constexpr uint64_t kMostBytes = uint64_t{256} << 20U;
  if (path_.empty() || buffer.empty() || bytes_ > kMostBytes) return;
  std::string out;
  append_entry(out, 'V', version, {});
  std::set<std::pair<Kind, uint64_t>> named;
  for_each_record(cupti_, buffer, [&](const Kind* record) {
    if (*record == Kind::kKernel) {
      const char* const name = reinterpret_cast<const KernelRecord*>(record)->name;
      const auto address = std::bit_cast<uint64_t>(name);
      if (name != nullptr && named.emplace(*record, address).second)
        append_entry(out, 'K', address, name);
    } else if (*record == Kind::kRuntimeCall || *record == Kind::kDriverCall) {
      const uint32_t function = reinterpret_cast<const CallRecord*>(record)->function;
      if (!named.emplace(*record, function).second) return;
      const bool of_driver = *record == Kind::kDriverCall;
      append_entry(out, of_driver ? 'D' : 'R', function,
                   decoder_.name_of(of_driver ? Domain::kDriver : Domain::kRuntime, function));
    }
  });
  uint64_t now = 0;
  cupti_.cuptiGetTimestamp(&now);
  append_entry(out, 'B', now, {reinterpret_cast<const char*>(buffer.data()), buffer.size()});
  bytes_ += out.size();

  const int file =
      open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const bool is_saved = file >= 0 && write(file, out.data(), out.size()) == std::ssize(out);
  if (file >= 0) close(file);
  if (is_saved) return;
  tw_source_failed("TRACEWICK_SAVE_CUPTI must name a folder with room; cannot write",
                   std::exchange(path_, {}).c_str());
}

}  // namespace tracewick::cuda
