#include "recorder/chunk_pool.hpp"

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <system_error>
#include <utility>

#include "posix/warning.hpp"
#include "recorder/clock.hpp"

namespace tracewick::recorder {

using format::Chunk;
using format::Stream;

namespace {
constexpr std::size_t kUnitsWorthKeeping = 512;
/// Requests are remembered, since an idle thread's chunk is sealed long after the snapshot.
constexpr std::size_t kMostSnapshotRequests = 16;

const char* loss_for(Stream stream) {
  switch (stream) {
    case Stream::kMilestones:
      return "milestones_overwritten";
    case Stream::kPreparation:
      return "compilations_overwritten";
    case Stream::kCollectives:
      return "collectives_overwritten";
    case Stream::kRequests:
      return "requests_overwritten";
    case Stream::kEngineSteps:
      return "engine_steps_overwritten";
    case Stream::kDevice:
      return "gpu_overwritten";
    default:
      return "ring_overwritten";
  }
}

bool overlap(TimeRange one, TimeRange other) {
  return one.end >= other.start && one.start <= other.end;
}

void clear(Chunk& chunk) {
  // A reader that finds the same sequence before and after its read has seen no clearing.
  __atomic_store_n(&chunk.header.sequence, 0, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_RELEASE);
  chunk.units = {};
}
}  // namespace

ChunkPool::ChunkPool(TraceFile& file, LossCounters& losses, Totals& totals, std::size_t event_bytes,
                     std::size_t snapshot_bytes)
    : file_(file), losses_(losses), totals_(totals), most_kept_(snapshot_bytes / sizeof(Chunk)) {
  ring(Stream::kEvents).limit = std::max<std::size_t>(2, event_bytes / sizeof(Chunk));
  // The ring of milestones scales with the ring of events, within bounds.
  constexpr std::size_t kEventBytesPerMilestoneByte = 8;
  constexpr std::size_t kLeastMilestoneBytes = kMilestoneBytes / 16;
  ring(Stream::kMilestones).limit =
      std::clamp(event_bytes / kEventBytesPerMilestoneByte, kLeastMilestoneBytes, kMilestoneBytes) /
      sizeof(Chunk);
  ring(Stream::kPreparation).limit = kMilestoneBytes / sizeof(Chunk);
  ring(Stream::kCollectives).limit = kMilestoneBytes / sizeof(Chunk);
  ring(Stream::kRequests).limit = ring(Stream::kMilestones).limit;
  ring(Stream::kEngineSteps).limit = ring(Stream::kMilestones).limit / 2;
  ring(Stream::kDefinitions).limit = kDefinitionBytes / sizeof(Chunk);
  file_.header().open_chunks.state = format::OpenChunks::State::kComplete;
}

void ChunkPool::renew(Lease& lease, Stream stream, std::size_t units) {
  const std::scoped_lock lock(mutex_);
  // The old chunk stays listed until the new one is, so that a reader never misses the writer.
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
  chunk->header.previous = previous;
  open(*chunk, stream);
  lease = {chunk, chunk->units.data(), chunk->units.data() + chunk->units.size()};
  lease.listing = list_as_open(*chunk);
  lease.opened = read_clock(CLOCK_MONOTONIC);
}

void ChunkPool::open(Chunk& chunk, Stream stream) {
  chunk.header.stream = stream;
  chunk.header.sealed = 0;
  chunk.header.kept = 0;
  __atomic_store_n(&chunk.header.sequence, ++sequence_, __ATOMIC_RELEASE);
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
  Sealed sealed{
      lease.chunk, lease.events, {lease.opened, read_clock(CLOCK_MONOTONIC)}, read_ticks()};
  for (SnapshotRequest& request : requests_) apply(request, sealed);
  sealed.is_held = holding_ && overlap(*holding_, sealed.time) &&
                   &ring(lease.chunk->header.stream) == &ring(Stream::kEvents);
  ring(lease.chunk->header.stream).sealed.push_back(sealed);
  lease = {};
}

void ChunkPool::keep(TimeRange stretch, double priority) {
  const std::scoped_lock lock(mutex_);
  if (most_kept_ == 0) return;
  if (requests_.size() == kMostSnapshotRequests) requests_.pop_front();
  // One snapshot must not push out all the others.
  SnapshotRequest& request = requests_.emplace_back(stretch, priority, (most_kept_ + 1) / 2);
  for (Ring& each : rings_) {
    for (Sealed& sealed : std::views::reverse(each.sealed)) {
      if (sealed.time.end < stretch.start) break;
      apply(request, sealed);
    }
  }
}

void ChunkPool::hold(TimeRange stretch) {
  const std::scoped_lock lock(mutex_);
  holding_ = stretch;
  for (Sealed& sealed : std::views::reverse(ring(Stream::kEvents).sealed)) {
    if (sealed.time.end < stretch.start) break;
    sealed.is_held = overlap(sealed.time, stretch);
  }
}

void ChunkPool::decide(double priority) {
  const std::scoped_lock lock(mutex_);
  if (!holding_) return;
  const auto start = holding_->start;
  for (Sealed& sealed : std::views::reverse(ring(Stream::kEvents).sealed)) {
    if (sealed.time.end < start) break;
    sealed.is_held = false;
  }
  holding_.reset();
  for (Sealed& sealed : std::exchange(held_, {})) {
    sealed.priority = std::max(sealed.priority, priority);
    if (sealed.priority == 0) {
      released_.push_back(sealed);
      continue;
    }
    kept_.emplace(std::pair(sealed.priority, sealed.chunk->header.sequence), sealed);
    if (kept_.size() > most_kept_) released_.push_back(kept_.extract(kept_.begin()).mapped());
  }
}

std::pair<Chunk*, std::uint32_t> ChunkPool::take_for_history() {
  const std::scoped_lock lock(mutex_);
  Chunk* const chunk = grow(1);
  if (chunk == nullptr) return {};
  open(*chunk, Stream::kHistory);
  return {chunk, numbers_[chunk]};
}

void ChunkPool::share(std::optional<Room> room) {
  const std::scoped_lock lock(mutex_);
  room_ = std::move(room);
}

void ChunkPool::apply(SnapshotRequest& request, Sealed& sealed) {
  if (!overlap(sealed.time, request.stretch)) return;
  // These rings must have no gaps: a request whose end was lost would seem unfinished.
  const Stream stream = sealed.chunk->header.stream;
  if (stream == Stream::kRequests || stream == Stream::kEngineSteps) return;
  if (&ring(stream) == &ring(Stream::kEvents)) {
    sealed.was_wanted = true;
    // The chunk that was open at the end of the stretch may hold what the snapshot is about.
    if (request.chunks_left == 0 && sealed.time.end < request.stretch.end) return;
    request.chunks_left -= std::min<std::size_t>(request.chunks_left, 1);
  }
  sealed.priority = std::max(sealed.priority, request.priority);
}

bool ChunkPool::take_room() { return !room_ || room_->take_chunk(); }

Chunk* ChunkPool::obtain(Stream stream) {
  const Ring& own = ring(stream);
  const bool wraps = stream != Stream::kDefinitions;
  if (own.size >= own.limit || (&own == &ring(Stream::kEvents) && !take_room())) {
    if (!wraps) return nullptr;
    if (Chunk* const chunk = overwrite_oldest(stream)) return chunk;
    // Every chunk is held by a thread; one more thread may pass the limit rather than go unseen.
  }
  if (!released_.empty()) {
    const Sealed released = released_.back();
    released_.pop_back();
    if (Chunk* const chunk = overwrite(released)) return chunk;
  }
  // Reserve in proportion to this stream's size, so that a slow stream reserves little.
  const std::size_t expected = std::min(own.size, own.limit - std::min(own.limit, own.size));
  if (Chunk* const chunk = grow(expected)) return chunk;
  // On a full disk, names and steps are worth more than the oldest events.
  while (!ring(Stream::kEvents).sealed.empty()) {
    if (Chunk* const chunk = overwrite_oldest(Stream::kEvents)) return chunk;
  }
  return wraps ? overwrite_oldest(stream) : nullptr;
}

Chunk* ChunkPool::grow(std::size_t chunks_expected) {
  if (!can_grow_) return nullptr;
  try {
    Chunk* const chunk = &file_.add_chunk(chunks_expected);
    numbers_.emplace(chunk, numbers_.size() + 1);
    return chunk;
  } catch (const std::system_error& error) {
    // Retry only after a lack of descriptors. Any space that becomes free is left to the job.
    can_grow_ = error.code().value() == EMFILE || error.code().value() == ENFILE;
    if (!std::exchange(warned_, true)) {
      losses_.of("growth_stopped").add();
      posix::warn("the trace cannot grow, so its oldest events will be overwritten", error.what());
    }
    return nullptr;
  }
}

/// Returns null if no chunk is sealed, or if the oldest went to a snapshot or to the totals.
Chunk* ChunkPool::overwrite_oldest(Stream stream) {
  Ring& source = ring(stream);
  if (source.sealed.empty()) return nullptr;
  const Sealed oldest = source.sealed.front();
  source.sealed.pop_front();
  --source.size;
  // Held chunks are in addition to the snapshots' limit, so they get only this fraction of it.
  constexpr std::size_t kHeldDivisor = 4;
  const std::size_t most_held = (most_kept_ + kHeldDivisor - 1) / kHeldDivisor;
  const bool is_held = oldest.is_held && can_grow_ && held_.size() + released_.size() < most_held;
  if (oldest.priority == 0 && !is_held) return overwrite(oldest);
  oldest.chunk->header.kept = 1;
  if (is_held) {
    held_.push_back(oldest);
    return nullptr;
  }
  kept_.emplace(std::pair(oldest.priority, oldest.chunk->header.sequence), oldest);
  if (kept_.size() <= most_kept_ && can_grow_) return nullptr;
  return overwrite(kept_.extract(kept_.begin()).mapped());
}

Chunk* ChunkPool::overwrite(const Sealed& victim) {
  Chunk* chunk = victim.chunk;
  losses_.of(loss_for(chunk->header.stream)).add(victim.events);
  if (victim.was_wanted) losses_.of("snapshots_cut").add(victim.events);
  if (&ring(chunk->header.stream) == &ring(Stream::kEvents)) add_to_totals(chunk, victim.end);
  if (chunk != nullptr) clear(*chunk);
  return chunk;
}

void ChunkPool::add_to_totals(Chunk*& chunk, Ticks end) {
  totals_.read(*chunk, end);
  // Only a kill in the next microsecond can leave the totals wrong, and the flag then says so.
  __atomic_store_n(&file_.header().folding, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&chunk->header.sequence, 0, __ATOMIC_SEQ_CST);
  const std::uint64_t left_out = totals_.store([this, &chunk](std::size_t taken) {
    Chunk* fresh = grow(1);
    // The events keep at least as many chunks as the totals take.
    if (fresh == nullptr && chunk != nullptr && ring(Stream::kEvents).sealed.size() > taken) {
      fresh = std::exchange(chunk, nullptr);
      clear(*fresh);
    }
    if (fresh != nullptr) open(*fresh, Stream::kTotals);
    return fresh;
  });
  __atomic_store_n(&file_.header().folding, 0, __ATOMIC_RELEASE);
  if (left_out != 0) losses_.of("totals_incomplete").add(left_out);
}

}  // namespace tracewick::recorder
