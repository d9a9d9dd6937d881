#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <string>

#include "writers/output_file.hpp"

namespace tracewick::writers {

enum class Packing : std::uint8_t {
  kPlain,
  kGzip,             ///< One member, since not every reader goes on to a second.
  kPerfettoPackets,  ///< Each block becomes one `compressed_packets` packet.
};

/// Gathers records into blocks, compresses those on all cores, and writes them in order.
class BlockStream {
 public:
  BlockStream(OutputFile& file, Packing packing);

  /// Append whole records to it, and call `end_record` after each.
  std::string& buffer() { return buffer_; }
  void end_record() {
    if (buffer_.size() >= kBlockBytes) submit();
  }
  void finish();

 private:
  /// Perfetto asks for packets below 512 KiB.
  static constexpr std::size_t kBlockBytes = std::size_t{384} * 1024;

  struct Packed {
    std::string bytes;
    // gzip's trailer needs the checksum and length of the block before packing.
    std::uint32_t checksum = 0;
    std::size_t length = 0;
  };

  static Packed pack(const std::string& block, Packing packing);
  void submit();
  void write_oldest();

  OutputFile& file_;
  Packing packing_;
  unsigned threads_;
  std::string buffer_;
  std::deque<std::future<Packed>> pending_;
  std::uint32_t checksum_ = 0;
  std::uint64_t length_ = 0;
};

}  // namespace tracewick::writers
