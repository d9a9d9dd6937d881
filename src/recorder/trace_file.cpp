#include "recorder/trace_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <tuple>
#include <utility>

#include "posix/clock.hpp"
#include "posix/threads.hpp"
#include "recorder/allowance.hpp"
#include "recorder/memory_meter.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace tracewick::recorder {
namespace {

using format::Chunk;

/// One chunk each for names, milestones, the history, events and totals, in case the file cannot
/// grow.
constexpr std::size_t kFirstChunks = 5;
constexpr std::size_t kMostChunksAtOnce = 256;
constexpr std::size_t kFaultInBytes = std::size_t{256} << 10U;
/// The highest descriptor in a process's initial table. Enlarging the table takes milliseconds.
constexpr int kUnlikelyDescriptor = 63;
constexpr int kPopulateForWriting = 23;  // MADV_POPULATE_WRITE, which older headers lack.
/// A file grows by at least this fraction, since a process may have only so many mappings.
constexpr std::size_t kLeastGrowthDivisor = 256;

[[noreturn]] void fail(int error, const std::string& path) {
  throw std::system_error(error, std::generic_category(), path);
}

/// Tells ThreadSanitizer that we copy what is being written, as any reader of a live file does.
struct [[maybe_unused]] ReadsRaceOnPurpose {
#ifdef __SANITIZE_THREAD__
  ReadsRaceOnPurpose() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  ~ReadsRaceOnPurpose() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
#endif
};

/// Copies the complete records of a chunk that may be growing. False if it was reused meanwhile.
bool copy_records(const Chunk& live, Chunk& copy) {
  copy = {};
  copy.header.sequence = __atomic_load_n(&live.header.sequence, __ATOMIC_ACQUIRE);
  copy.header.sealed = __atomic_load_n(&live.header.sealed, __ATOMIC_ACQUIRE);
  copy.header.stream = live.header.stream;
  copy.header.kept = live.header.kept;
  copy.header.previous = live.header.previous;
  std::copy_n(live.units.begin(), format::used_units(live), copy.units.begin());
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
  return copy.header.sequence == __atomic_load_n(&live.header.sequence, __ATOMIC_RELAXED);
}

}  // namespace

class TraceFile::Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : path_(path), number_(open(path.c_str(), flags | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
    if (number_ < 0) fail(errno, path);
    // Another thread may close all descriptors, and the job's next file takes the lowest number.
    const int higher = fcntl(number_, F_DUPFD_CLOEXEC, kUnlikelyDescriptor);
    if (higher >= 0) close(std::exchange(number_, higher));
  }
  Descriptor(Descriptor&& other) noexcept
      : path_(other.path_), number_(std::exchange(other.number_, -1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] ino_t inode() const {
    struct stat status{};
    if (fstat(number_, &status) != 0) fail(errno, path_);
    return status.st_ino;
  }
  /// Without this, a full disk would show itself as SIGBUS on a store.
  void reserve(std::size_t offset, std::size_t bytes) const {
    while (fallocate(number_, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
      const int error = errno;
      if (error == EINTR) continue;
      // Some file systems keep what they could get, which is all that the job had left.
      std::ignore = ftruncate(number_, static_cast<off_t>(offset));
      fail(error, path_);
    }
  }
  void write(std::string_view bytes, std::size_t offset) const {
    if (offset + bytes.size() > file_size_allowed()) fail(EFBIG, path_);
    while (!bytes.empty()) {
      const ssize_t done = pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (done < 0 && errno == EINTR) continue;
      if (done < 0) fail(errno, path_);
      bytes.remove_prefix(done);
      offset += done;
    }
  }

 private:
  const std::string& path_;
  int number_;
};

std::string_view reason_to_buffer(const std::string& folder) {
  if (const char* const choice = std::getenv("TRACEWICK_WRITES")) {
    if (std::string_view(choice) == "buffered") return "TRACEWICK_WRITES asks for it";
    if (std::string_view(choice) == "mapped") return {};
  }
  struct statfs system{};
  if (statfs(folder.c_str(), &system) != 0) return {};
  switch (static_cast<std::uint32_t>(system.f_type)) {
    case 0x6969:      // NFS
    case 0x0BD00BD0:  // Lustre
    case 0x47504653:  // GPFS
    case 0x19830326:  // BeeGFS
    case 0x00C36400:  // Ceph
    case 0x18031977:  // WEKA
    case 0xFF534D42:  // CIFS
    case 0xFE534D42:  // SMB2
    case 0x01021997:  // 9P
    case 0x65735546:  // FUSE
      return "it is on a network or FUSE file system";
    case 0x9123683E:  // Btrfs
    case 0x2FC12FC1:  // ZFS
      return "its copy-on-write file system cannot reserve space";
    default:
      return {};
  }
}

namespace {

void note_if_oom_killed(int file) {
  std::uint64_t before = 0;
  std::ignore = pread(file, &before, sizeof before, offsetof(format::FileHeader, oom_kills));
  const std::uint64_t verdict = before != 0 && count_oom_kills() > before ? 1 : 0;
  std::ignore =
      pwrite(file, &verdict, sizeof verdict, offsetof(format::FileHeader, was_oom_killed));
}

}  // namespace

void write_exit_status(const std::string& path, int status) noexcept {
  if (file_size_allowed() < format::kHeaderBytes) return;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  if (status == -SIGKILL) note_if_oom_killed(file);
  const format::ExitStatus exit{posix::read_clock(CLOCK_MONOTONIC).count(), status};
  std::ignore = pwrite(file, &exit, sizeof exit, offsetof(format::FileHeader, exit));
  close(file);
}

TraceFile::TraceFile(std::string path) : path_(std::move(path)) {
  inode_ = Descriptor(path_, O_CREAT | O_EXCL).inode();
  buffered_ = !reason_to_buffer(path_).empty();
  const auto extend_first = [&] { return extend(0, format::chunk_offset(kFirstChunks)); };
  std::byte* memory = nullptr;
  try {
    memory = extend_first();
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (code != EOPNOTSUPP && code != ENODEV && code != EINVAL && code != ENOSYS) throw;
    buffered_ = true;
    memory = extend_first();
  }
  header_ = reinterpret_cast<format::FileHeader*>(memory);
  reserved_ = {reinterpret_cast<Chunk*>(memory + format::kHeaderBytes), kFirstChunks};
}

TraceFile::~TraceFile() { unmap(); }

void TraceFile::unmap() noexcept {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

TraceFile::Descriptor TraceFile::reopen() const {
  Descriptor file(path_, 0);
  if (file.inode() != inode_) fail(ESTALE, path_);
  return file;
}

std::byte* TraceFile::extend(std::size_t offset, std::size_t bytes) {
  const std::size_t size = offset + bytes;
  if (size > file_size_allowed()) fail(EFBIG, path_);
  if (size > memory_allowed()) fail(ENOMEM, path_ + " leaves the rest of `ulimit -v` to the job");
  if (!disk_allows(path_, size, bytes))
    fail(ENOSPC, path_ + " leaves the rest of the disk to the job");
  // On tmpfs a signal undoes a reservation, so a fast timer could keep it from ever finishing.
  const posix::SignalsBlocked blocked;
  std::forward_list<std::span<std::byte>> added(1);
  // Pages may be larger than the header, so a mapping can start before `offset`.
  const std::size_t lead = offset % sysconf(_SC_PAGESIZE);
  const auto map = [&](int flags, int descriptor, std::size_t from) {
    void* const memory = mmap(nullptr, lead + bytes, PROT_READ | PROT_WRITE, flags, descriptor,
                              static_cast<off_t>(from));
    if (memory == MAP_FAILED) fail(errno, path_);
    added.front() = {static_cast<std::byte*>(memory), lead + bytes};
  };
  if (buffered_) {
    // The header is shared, for a forked child that has to count its own loss there.
    map((offset == 0 ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
  } else {
    const Descriptor file = reopen();
    file.reserve(offset, bytes);
    map(MAP_SHARED, file.number(), offset - lead);
  }
  std::atomic_signal_fence(std::memory_order_release);
  mappings_.splice_after(mappings_.before_begin(), added);
  return mappings_.front().data() + lead;
}

Chunk& TraceFile::add_chunk(std::size_t chunks_expected) {
  const std::scoped_lock lock(mutex_);
  if (reserved_.empty()) {
    const std::size_t wanted =
        std::clamp(chunks_expected, chunks_.size() / kLeastGrowthDivisor, chunks_.size() / 2);
    const std::size_t count = std::clamp<std::size_t>(wanted, 1, kMostChunksAtOnce);
    std::byte* const memory = extend(format::chunk_offset(chunks_.size()), count * sizeof(Chunk));
    reserved_ = {reinterpret_cast<Chunk*>(memory), count};
  }
  if (!buffered_) fault_in_ahead();
  chunks_.push_back(reserved_.data());
  reserved_ = reserved_.subspan(1);
  used_bytes_ += sizeof(Chunk);
  return *chunks_.back();
}

/// Faults pages in ahead, since one fault per page adds a fifth to the cost of recording. Pages
/// that are written in one piece become one folio if the file system supports that. Elsewhere this
/// costs no more than the faults.
void TraceFile::fault_in_ahead() noexcept {
  static std::array<char, kFaultInBytes> zeros;  // Not const, which would put it in the library.
  const std::size_t start = format::chunk_offset(chunks_.size());
  if (chunks_.size() < kFirstChunks) return;
  for (std::size_t from = std::max(faulted_in_to_, start); from < start + sizeof(Chunk);
       from = faulted_in_to_) {
    faulted_in_to_ =
        std::min(from - (from % kFaultInBytes) + kFaultInBytes, start + reserved_.size_bytes());
    try {
      reopen().write({zeros.data(), faulted_in_to_ - from}, from);
    } catch (const std::exception&) {
      return;  // The pages will fault in one by one instead.
    }
    madvise(reinterpret_cast<char*>(reserved_.data()) + (from - start), faulted_in_to_ - from,
            kPopulateForWriting);
  }
}

void TraceFile::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  if (buffered_ || reserved_.empty()) return;
  try {
    const auto size = static_cast<off_t>(format::chunk_offset(chunks_.size()));
    if (ftruncate(reopen().number(), size) == 0) {
      reserved_ = {};
      faulted_in_to_ = 0;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only wastes space.
  }
}

void TraceFile::write_out() {
  std::unique_lock listing(mutex_);
  const std::vector<Chunk*> chunks = chunks_;
  listing.unlock();
  written_.resize(chunks.size());
  const Descriptor file = reopen();
  const ReadsRaceOnPurpose racing;
  file.write(format::bytes_of(*header_), 0);
  const auto copy = std::make_unique<Chunk>();
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    Written& written = written_[index];
    const auto sequence = __atomic_load_n(&chunks[index]->header.sequence, __ATOMIC_ACQUIRE);
    const bool is_final = written.sealed && written.kept == (chunks[index]->header.kept != 0);
    if ((is_final && written.sequence == sequence) || !copy_records(*chunks[index], *copy))
      continue;
    const std::size_t hash = std::hash<std::string_view>{}(format::bytes_of(*copy));
    if (hash != written.hash) file.write(format::bytes_of(*copy), format::chunk_offset(index));
    written = {copy->header.sequence, hash, copy->header.sealed != 0, copy->header.kept != 0};
  }
}

void TraceFile::disown() noexcept {
  // Replaced, not unmapped: the fork may have come from a signal handler in the middle of a store.
  for (const std::span<std::byte> mapping : mappings_) {
    [[maybe_unused]] const void* const replaced =
        mmap(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
}

}  // namespace tracewick::recorder
