#include "analysis/view/row.hpp"

#include <bit>
#include <cstring>

namespace tracewick::analysis::view {
namespace {

// Each field is written and read as 8 bytes, and the next field overwrites the unused ones. This
// needs no branch, whereas variable-length integers need an unpredictable one.
static_assert(std::endian::native == std::endian::little);

using Fields = std::array<std::uint64_t, Block::kFields>;
using Bytes = std::array<std::byte, sizeof(trace::Nanos) + (Block::kSlices * sizeof(Fields)) +
                                        ByteStore::kSlack>;

Fields fields_of(const trace::Slice& slice, trace::Nanos previous_end) {
  const auto start = static_cast<std::uint64_t>(slice.start);
  return {start - static_cast<std::uint64_t>(previous_end),
          static_cast<std::uint64_t>(slice.end) - start,
          slice.name,
          slice.detail,
          slice.link,
          slice.flags};
}

}  // namespace

Block Block::pack(std::span<const trace::Slice> slices, ByteStore& store) {
  Block block{.time = {slices.front().start, slices.back().end}};
  block.count = slices.size();
  Fields bits{};
  std::uint64_t most = 0;
  trace::Nanos previous_end = block.time.start;
  for (const trace::Slice& slice : slices) {
    const Fields fields = fields_of(slice, previous_end);
    previous_end = slice.end;
#pragma GCC unroll 6
    for (std::size_t at = 0; at < kFields; ++at) bits[at] |= fields[at];
    block.busy += slice.end - slice.start;
    block.name_bits |= bit_of(slice.name);
    block.longest = fields[1] >= most ? slice.name : block.longest;
    most = std::max(most, fields[1]);
    if (slice.link == 0) continue;
    block.least_link = std::min(block.least_link, slice.link);
    block.most_link = std::max(block.most_link, slice.link);
  }

  Fields widths{};
  for (std::size_t at = 0; at < kFields; ++at) {
    widths[at] = (std::bit_width(bits[at]) + 7) / 8;
    block.widths |= widths[at] << (4 * at);
  }
  Bytes bytes;
  std::memcpy(bytes.data(), &block.time.start, sizeof block.time.start);
  std::byte* next = bytes.data() + sizeof block.time.start;
  previous_end = block.time.start;
  for (const trace::Slice& slice : slices) {
    const Fields fields = fields_of(slice, previous_end);
    previous_end = slice.end;
#pragma GCC unroll 6
    for (std::size_t at = 0; at < kFields; ++at) {
      std::memcpy(next, &fields[at], sizeof fields[at]);
      next += widths[at];
    }
  }
  block.address = store.put({bytes.data(), next});
  return block;
}

std::span<const trace::Slice> Block::unpack(const ByteStore& store,
                                            const trace::ranks::Correction& correction,
                                            Slices& into) const {
  Fields offsets{};
  Fields masks{};
  std::size_t stride = 0;
  for (std::size_t at = 0; at < kFields; ++at) {
    const unsigned width = (widths >> (4 * at)) & 15U;
    offsets[at] = stride;
    masks[at] = width == 0 ? 0 : ~std::uint64_t{0} >> (64 - (8 * width));
    stride += width;
  }
  Bytes buffer;
  std::uint64_t now = 0;
  const std::byte* next =
      store.get(address, std::span(buffer).first(sizeof now + (stride * count)));
  std::memcpy(&now, next, sizeof now);
  next += sizeof now;
  const auto field = [&](std::size_t at) {
    std::uint64_t value = 0;
    std::memcpy(&value, next + offsets[at], sizeof value);
    return value & masks[at];
  };
  const std::span<trace::Slice> slices = std::span(into).first(count);
  for (trace::Slice& slice : slices) {
    slice.start = static_cast<trace::Nanos>(now += field(0));
    slice.end = static_cast<trace::Nanos>(now += field(1));
    slice.name = field(2);
    slice.detail = field(3);
    slice.link = field(4);
    slice.flags = field(5);
    next += stride;
  }
  if (correction.changes_nothing()) return slices;
  for (trace::Slice& slice : slices) {
    slice.start = correction(slice.start);
    slice.end = correction(slice.end);
  }
  return slices;
}

}  // namespace tracewick::analysis::view
