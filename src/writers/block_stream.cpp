#include "writers/block_stream.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "trace/parallel.hpp"
#include "writers/protobuf.hpp"

namespace tracewick::writers {
namespace {

using namespace std::string_view_literals;

/// More threads would only wait for the one thread that fills the blocks.
constexpr unsigned kMostThreads = 16;
constexpr std::string_view kGzipHeader = "\x1f\x8b\x08\0\0\0\0\0\x04\x03"sv;
constexpr std::string_view kEmptyLastBlock = "\x03\0"sv;

const Bytef* bytes_of(const std::string& text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

/// Returns a complete zlib stream if `whole`, or else raw deflate data that more can follow.
std::string deflated(const std::string& block, bool whole) {
  constexpr int kMemoryLevel = 8;  // zlib's default.
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, whole ? MAX_WBITS : -MAX_WBITS, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  constexpr std::size_t kRoomForFlush = 16;
  std::string packed(deflateBound(&stream, block.size()) + kRoomForFlush, '\0');
  stream.next_in = bytes_of(block);
  stream.avail_in = block.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, whole ? Z_FINISH : Z_SYNC_FLUSH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

BlockStream::BlockStream(OutputFile& file, Packing packing)
    : file_(file), packing_(packing), threads_(std::min(trace::available_threads(), kMostThreads)) {
  if (packing_ == Packing::kGzip) file_.write(kGzipHeader);
}

BlockStream::Packed BlockStream::pack(const std::string& block, Packing packing) {
  if (packing == Packing::kGzip) {
    const auto checksum = static_cast<std::uint32_t>(crc32(0, bytes_of(block), block.size()));
    return {deflated(block, false), checksum, block.size()};
  }
  const Message packet = Message().bytes(field::packet::kCompressedPackets, deflated(block, true));
  return {std::string(Message().message(field::kPacket, packet).view())};
}

void BlockStream::submit() {
  if (packing_ == Packing::kPlain) {
    file_.write(buffer_);
  } else {
    if (pending_.size() > threads_) write_oldest();
    // With both policies, a thread that cannot be started leaves the work to `get`.
    pending_.push_back(
        std::async(std::launch::async | std::launch::deferred, pack, buffer_, packing_));
  }
  buffer_.clear();
}

void BlockStream::write_oldest() {
  const Packed packed = pending_.front().get();
  pending_.pop_front();
  file_.write(packed.bytes);
  checksum_ = crc32_combine(checksum_, packed.checksum, static_cast<z_off_t>(packed.length));
  length_ += packed.length;
}

void BlockStream::finish() {
  if (!buffer_.empty()) submit();
  while (!pending_.empty()) write_oldest();
  if (packing_ != Packing::kGzip) return;
  std::string trailer(kEmptyLastBlock);
  append_little_endian(trailer, checksum_ | (length_ << 32U));
  file_.write(trailer);
}

}  // namespace tracewick::writers
