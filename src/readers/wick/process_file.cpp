#include "readers/wick/process_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <system_error>
#include <utility>

#include "format/identity.hpp"
#include "trace/error.hpp"

namespace tracewick::readers::wick {
namespace {

int open_if_present(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // The launcher of a live job may have pruned it. It then reads as empty, which is counted.
  if (descriptor >= 0 || errno == ENOENT) return descriptor;
  const char* const fix = errno == EMFILE
                              ? "Raise the limit with `ulimit -n`"
                              : "Traces are private to their owner; check the permissions";
  throw trace::FileError(path, std::generic_category().message(errno), fix);
}

bool is_gzipped(int descriptor) {
  constexpr std::array<char, 2> kGzipMark = {'\x1f', '\x8b'};
  std::array<char, 2> first{};
  return pread(descriptor, first.data(), first.size(), 0) > 0 && first == kGzipMark;
}

}  // namespace

ProcessFile::ProcessFile(Location location, std::size_t needed_bytes)
    : location_(std::move(location)) {
  if (!location_.unpacked) {
    descriptor_ = open_if_present(location_.path);
    if (!is_gzipped(descriptor_)) return;
    close(descriptor_);
    location_.unpacked = unpacked(location_.path, needed_bytes);
  }
  descriptor_ = *location_.unpacked;
}

ProcessFile::~ProcessFile() {
  if (descriptor_ >= 0 && !location_.unpacked) close(descriptor_);
}

std::size_t ProcessFile::size() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 ? status.st_size : 0;
}

std::size_t ProcessFile::chunk_count() const {
  const std::size_t body = std::max(size(), format::kHeaderBytes) - format::kHeaderBytes;
  return (body + format::kChunkBytes - 1) / format::kChunkBytes;
}

bool ProcessFile::is_cut_short() const { return size() != format::chunk_offset(chunk_count()); }

std::size_t ProcessFile::read(void* into, std::size_t bytes, std::size_t offset) const {
  char* const buffer = static_cast<char*>(into);
  std::size_t done = 0;
  while (done < bytes && descriptor_ >= 0) {
    const ssize_t count =
        pread(descriptor_, buffer + done, bytes - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw trace::FileError(location_.path, std::generic_category().message(errno),
                             "Check the disk");
    }
  }
  std::fill(buffer + done, buffer + bytes, 0);
  return done;
}

std::optional<format::FileHeader> ProcessFile::header() const {
  format::FileHeader header{};
  const bool whole = read(&header, sizeof header, 0) == sizeof header;
  if (header.magic != format::kMagic) return std::nullopt;
  if (header.version > format::kVersion) {
    throw trace::FileError(
        location_.path,
        fmt::format("it has format version {}, and this tracewick reads up to {}", header.version,
                    format::kVersion),
        "Upgrade with `pip install -U tracewick`");
  }
  return whole ? std::optional(header) : std::nullopt;
}

format::ChunkHeader ProcessFile::chunk_header(std::size_t index) const {
  format::ChunkHeader header{};
  read(&header, sizeof header, format::chunk_offset(index));
  return header;
}

bool ProcessFile::read_chunk(std::size_t index, format::Chunk& chunk) const {
  const std::size_t offset = format::chunk_offset(index);
  const std::size_t bytes = read(&chunk, sizeof chunk, offset);
  if (bytes < sizeof chunk || chunk.header.sealed == 0) {
    // A copy may see a record's tag before its payload. A second copy has those records whole.
    const std::size_t units = (std::max(bytes, sizeof chunk.header) - sizeof chunk.header) / 2;
    const std::size_t used =
        format::walk(std::span(chunk.units).first(units), format::IgnoreRecords{});
    read(chunk.units.data(), used * sizeof(format::Unit), offset + sizeof chunk.header);
    std::ranges::fill(std::span(chunk.units).subspan(used), 0);
  }
  return chunk_header(index).sequence == chunk.header.sequence;
}

bool is_walk_cut_short(const format::Chunk& chunk, std::size_t used) {
  return chunk.header.sealed != 0 &&
         std::ranges::any_of(std::span(chunk.units).subspan(used), std::identity{});
}

trace::ProcessState state_of(const format::FileHeader& header) {
  using enum trace::ProcessState;
  if (header.ended != 0) return kExited;
  static const format::ProcessIdentity kHere = format::own_identity();
  const format::ProcessIdentity& there = header.process;
  if (there.boot_id.view() != kHere.boot_id.view()) {
    return there.host.view() == kHere.host.view() ? kDied : kUnknown;
  }
  if (there.pid_namespace != kHere.pid_namespace) return kUnknown;
  return format::start_time_of(there.pid) == there.start_time ? kRunning : kDied;
}

}  // namespace tracewick::readers::wick
