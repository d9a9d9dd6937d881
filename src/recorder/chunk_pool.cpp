#include "recorder/chunk_pool.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "recorder/warning.hpp"

namespace tracewick::recorder {

using format::Chunk;
using format::Stream;

namespace {
constexpr std::size_t kUnitsWorthKeeping = 512;
}  // namespace

ChunkPool::ChunkPool(TraceFile& file, LossCounters& losses, std::size_t event_bytes)
    : file_(file), losses_(losses) {
  ring(Stream::kEvents).limit = std::max<std::size_t>(2, event_bytes / sizeof(Chunk));
  ring(Stream::kMilestones).limit = kMilestoneBytes / sizeof(Chunk);
  ring(Stream::kPreparation).limit = kMilestoneBytes / sizeof(Chunk);
  ring(Stream::kCollectives).limit = kMilestoneBytes / sizeof(Chunk);
  ring(Stream::kDefinitions).limit = kDefinitionBytes / sizeof(Chunk);
  file_.header().open_chunks.state = format::OpenChunks::State::kComplete;
}

void ChunkPool::renew(Lease& lease, Stream stream, std::size_t units) {
  const std::scoped_lock lock(mutex_);
  // Listed until its successor is, so that a reader never misses the writer.
  std::uint32_t* const listing = std::exchange(lease.listing, nullptr);
  replace(lease, stream, units);
  if (listing != nullptr) __atomic_store_n(listing, 0, __ATOMIC_RELEASE);
}

void ChunkPool::replace(Lease& lease, Stream stream, std::size_t units) {
  const std::uint32_t previous = lease.chunk == nullptr ? 0 : numbers_[lease.chunk];
  seal(lease);
  while (stream == Stream::kEvents && !partly_used_.empty()) {
    lease = partly_used_.back();
    partly_used_.pop_back();
    if (lease.room() >= units) return;
    seal(lease);
  }
  Chunk* const chunk = obtain(stream);
  if (chunk == nullptr) return;
  ++ring(stream).size;
  chunk->header.stream = stream;
  chunk->header.sealed = 0;
  chunk->header.previous = previous;
  __atomic_store_n(&chunk->header.sequence, ++sequence_, __ATOMIC_RELEASE);
  lease = {chunk, chunk->units.data(), chunk->units.data() + chunk->units.size()};
  lease.listing = list_as_open(*chunk);
}

std::uint32_t* ChunkPool::list_as_open(const Chunk& chunk) {
  format::OpenChunks& open = file_.header().open_chunks;
  auto* const listing = std::ranges::find(open.numbers, 0U);
  if (listing == open.numbers.end()) {
    open.state = format::OpenChunks::State::kIncomplete;
    return nullptr;
  }
  __atomic_store_n(listing, numbers_[&chunk], __ATOMIC_RELEASE);
  return listing;
}

void ChunkPool::give_back(Lease& lease) {
  const std::scoped_lock lock(mutex_);
  if (lease.room() < kUnitsWorthKeeping) return seal(lease);
  partly_used_.push_back(lease);
  lease = {};
}

void ChunkPool::seal(Lease& lease) {
  if (lease.chunk == nullptr) return;
  __atomic_store_n(&lease.chunk->header.sealed, 1, __ATOMIC_RELEASE);
  if (lease.listing != nullptr) __atomic_store_n(lease.listing, 0, __ATOMIC_RELEASE);
  ring(lease.chunk->header.stream).sealed.push_back(lease);
  lease = {};
}

Chunk* ChunkPool::obtain(Stream stream) {
  const Ring& own = ring(stream);
  const bool wraps = stream != Stream::kDefinitions;
  if (own.size >= own.limit) {
    if (!wraps) return nullptr;
    if (Chunk* const chunk = overwrite_oldest(stream)) return chunk;
    // Every chunk is held by a thread; one more thread may pass the limit rather than go unseen.
  }
  if (Chunk* const chunk = grow(own.limit - std::min(own.limit, own.size))) return chunk;
  // On a full disk, names and steps are worth more than the oldest events.
  if (Chunk* const chunk = overwrite_oldest(Stream::kEvents)) return chunk;
  return wraps ? overwrite_oldest(stream) : nullptr;
}

Chunk* ChunkPool::grow(std::size_t chunks_expected) {
  if (!can_grow_) return nullptr;
  try {
    Chunk* const chunk = &file_.add_chunk(chunks_expected);
    numbers_.emplace(chunk, numbers_.size() + 1);
    return chunk;
  } catch (const std::system_error& error) {
    // Space that the job frees is the job's. Only a lack of descriptors is worth waiting out.
    can_grow_ = error.code().value() == EMFILE || error.code().value() == ENFILE;
    if (!std::exchange(warned_, true)) {
      warn("the trace cannot grow, so its oldest events will be overwritten", error.what());
    }
    return nullptr;
  }
}

Chunk* ChunkPool::overwrite_oldest(Stream stream) {
  Ring& source = ring(stream);
  if (source.sealed.empty()) return nullptr;
  const Lease oldest = source.sealed.front();
  source.sealed.pop_front();
  --source.size;
  stream = oldest.chunk->header.stream;
  if (stream == Stream::kEvents) losses_.of("ring_overwritten").add(oldest.events);
  if (stream == Stream::kDevice) losses_.of("gpu_overwritten").add(oldest.events);
  if (stream == Stream::kMilestones) losses_.of("milestones_overwritten").add(oldest.events);
  if (stream == Stream::kPreparation) losses_.of("compilations_overwritten").add(oldest.events);
  if (stream == Stream::kCollectives) losses_.of("collectives_overwritten").add(oldest.events);
  // A reader that finds the same sequence before and after its read has seen no clearing.
  __atomic_store_n(&oldest.chunk->header.sequence, 0, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_RELEASE);
  oldest.chunk->units = {};
  return oldest.chunk;
}

}  // namespace tracewick::recorder
