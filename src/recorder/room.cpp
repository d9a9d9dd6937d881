#include "recorder/room.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <tuple>

#include "format/codec.hpp"
#include "recorder/allowance.hpp"

namespace tracewick::recorder {
namespace {

/// Enough for a stack and the last calls.
constexpr std::size_t kChunksWithoutAsking = 3;
constexpr std::size_t kChunksInAPortion = 8;

/// Subtracts a portion from the file's count, and returns whether there was room. It takes no lock,
/// which could stall the job, so two processes that ask at once may get the same portion.
bool take_portion(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return true;
  std::int64_t bytes = 0;
  const bool is_known = pread(file, &bytes, sizeof bytes, 0) == sizeof bytes;
  const bool has_room = !is_known || bytes > 0;
  if (bytes > 0 && is_known && file_size_allowed() >= sizeof bytes) {
    bytes -= std::int64_t{kChunksInAPortion * sizeof(format::Chunk)};
    std::ignore = pwrite(file, &bytes, sizeof bytes, 0);
  }
  close(file);
  return has_room;
}

}  // namespace

Room::Room(const std::string& folder, std::string_view host)
    : path_((folder + "/.").append(host).append(".room")), chunks_in_hand_(kChunksWithoutAsking) {}

bool Room::take_chunk() {
  if (chunks_in_hand_ == 0 && take_portion(path_)) chunks_in_hand_ = kChunksInAPortion;
  if (chunks_in_hand_ == 0) return false;
  --chunks_in_hand_;
  return true;
}

}  // namespace tracewick::recorder
