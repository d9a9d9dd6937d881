// A back end that behaves as NCCL does, on CPU tensors. Calls return at once. One thread stands for
// the device: it takes them in order, meets the other ranks in shared memory, and completes them.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace {

using namespace std::chrono_literals;
using Tensors = std::vector<at::Tensor>;

constexpr int kMostRanks = 8;
constexpr int kMostGroups = 8;

struct Meetings {
  /// By group and rank: 16 times the number of collectives that reached the device, plus the kind.
  std::atomic<long> reached[kMostGroups][kMostRanks];
  std::atomic<long> sent[kMostRanks][kMostRanks];
  std::atomic<long> received[kMostRanks][kMostRanks];
};

Meetings& meetings() {
  static Meetings* const shared = [] {
    const int file = open("meetings", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(Meetings)) != 0) abort();
    return static_cast<Meetings*>(
        mmap(nullptr, sizeof(Meetings), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  }();
  return *shared;
}

class Device {
 public:
  static Device& get() {
    static Device& only = *new Device;
    return only;
  }

  void launch(std::function<void()> kernel) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(kernel));
    changed_.notify_all();
  }

  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
  }

 private:
  Device() {
    std::thread([this] {
      for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
        changed_.wait(lock, [this] { return !queue_.empty(); });
        const std::function<void()> kernel = queue_.front();
        lock.unlock();
        kernel();
        lock.lock();
        queue_.pop_front();
      }
    }).detach();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
};

class QueuedWork : public c10d::Work {
 public:
  bool wait(std::chrono::milliseconds) override { return true; }
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override { return result; }

  c10::intrusive_ptr<c10::ivalue::Future> result =
      c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
};

std::atomic<bool> captures = false;
std::atomic<bool> breaks_in_next = false;
std::atomic<long> timeout_ms = 3'600'000;

class QueuedBackend : public c10d::Backend {
 public:
  QueuedBackend(int rank, int size, int number) : Backend(rank, size), number_(number) {}

  const std::string getBackendName() const override { return "queued"; }
  c10::intrusive_ptr<c10d::Work> allreduce(Tensors&, const c10d::AllreduceOptions&) override {
    return meet(1);
  }
  c10::intrusive_ptr<c10d::Work> broadcast(Tensors&, const c10d::BroadcastOptions&) override {
    return meet(2);
  }
  c10::intrusive_ptr<c10d::Work> send(Tensors&, int peer, int) override {
    return exchange(meetings().sent[rank_][peer], meetings().received[rank_][peer]);
  }
  c10::intrusive_ptr<c10d::Work> recv(Tensors&, int peer, int) override {
    return exchange(meetings().received[peer][rank_], meetings().sent[peer][rank_]);
  }

 private:
  static c10::intrusive_ptr<c10d::Work> enqueue(std::function<void()> arrive,
                                                std::function<bool()> is_over) {
    auto work = c10::make_intrusive<QueuedWork>();
    if (captures) return work;
    Device::get().launch([=, result = work->result, breaks = breaks_in_next.exchange(false)] {
      arrive();
      const auto deadline = std::chrono::steady_clock::now() + timeout_ms.load() * 1ms;
      while (breaks || !is_over()) {
        std::this_thread::sleep_for(200us);
        if (std::chrono::steady_clock::now() < deadline) continue;
        result->markCompleted(c10::IValue(static_cast<int>(c10d::WorkResult::TIMEOUT)));
        std::abort();
      }
      result->markCompleted(c10::IValue(static_cast<int>(c10d::WorkResult::SUCCESS)));
    });
    return work;
  }

  c10::intrusive_ptr<c10d::Work> meet(int kind) {
    const long mark = 16 * (captures ? 0 : ++calls_) + kind;
    std::atomic<long>* const reached = meetings().reached[number_];
    return enqueue([=, rank = rank_] { reached[rank] = mark; },
                   [=, size = size_] {
                     return std::all_of(reached, reached + size, [=](long other) {
                       return other == mark || other / 16 > mark / 16;
                     });
                   });
  }

  static c10::intrusive_ptr<c10d::Work> exchange(std::atomic<long>& own, std::atomic<long>& other) {
    return enqueue([&own] { ++own; }, [&own, &other] { return other >= own; });
  }

  int number_;
  long calls_ = 0;
};

}  // namespace

extern "C" {

void take_over(const char* name, int number) {
  const auto group = c10d::resolve_process_group(name);
  group->setBackend(c10::DeviceType::CPU, c10d::ProcessGroup::BackendType::UCC,
                    c10::make_intrusive<QueuedBackend>(group->getRank(), group->getSize(), number));
}
void launch_kernel(int ms) {
  Device::get().launch([ms] { std::this_thread::sleep_for(ms * 1ms); });
}
void synchronize() { Device::get().synchronize(); }
void capture(bool on) { captures = on; }
/// The next call does its part for the others, and then never completes.
void break_in_next() { breaks_in_next = true; }
void time_out_after(int ms) { timeout_ms = ms; }
}
