#include "writers/arrow/stream.hpp"

#include <array>
#include <cerrno>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace tracewick::writers::arrow {
namespace {

/// The memory behind one schema or array. A consumer may move a child out and release it after its
/// parent, so each child owns its own memory.
template <typename Struct>
struct Node {
  std::string name;
  SharedBatch batch;
  std::vector<const void*> buffers;
  std::vector<Struct> children;
  std::vector<Struct*> child_pointers;

  /// Gives `value` the ownership of `node`.
  static Struct attach(Struct value, std::unique_ptr<Node> node) {
    for (Struct& child : node->children) node->child_pointers.push_back(&child);
    value.n_children = std::ssize(node->children);
    value.children = node->child_pointers.data();
    value.private_data = node.release();
    value.release = [](Struct* self) {
      const std::unique_ptr<Node> owned(static_cast<Node*>(self->private_data));
      for (Struct& child : owned->children) release_if_held(child);
      self->release = nullptr;
    };
    return value;
  }
};

ArrowSchema schema_of(const char* format, const std::string& name, std::int64_t flags,
                      std::vector<ArrowSchema> children = {}) {
  auto node = std::make_unique<Node<ArrowSchema>>();
  node->name = name;
  node->children = std::move(children);
  const ArrowSchema schema{.format = format, .name = node->name.c_str(), .flags = flags};
  return Node<ArrowSchema>::attach(schema, std::move(node));
}

ArrowArray array_of(const SharedBatch& batch, std::size_t length, std::size_t nulls,
                    std::vector<const void*> buffers, std::vector<ArrowArray> children = {}) {
  auto node = std::make_unique<Node<ArrowArray>>();
  node->batch = batch;
  node->buffers = std::move(buffers);
  node->children = std::move(children);
  const ArrowArray array{.length = static_cast<std::int64_t>(length),
                         .null_count = static_cast<std::int64_t>(nulls),
                         .n_buffers = std::ssize(node->buffers),
                         .buffers = node->buffers.data()};
  return Node<ArrowArray>::attach(array, std::move(node));
}

ArrowArray export_batch(const SharedBatch& batch) {
  std::vector<ArrowArray> columns;
  columns.reserve(batch->size());
  for (const Column& column : *batch) {
    columns.push_back(array_of(batch, column.size(), column.nulls(), column.buffers()));
  }
  return array_of(batch, batch->front().size(), 0, {nullptr}, std::move(columns));
}

void wait_in(const std::function<void()>& wait) {
  wait_for_scan == nullptr ? wait() : wait_for_scan(wait);
}

/// Readers push their slices and Arrow's consumers pull, so the scan has a thread of its own.
class Scan {
 public:
  explicit Scan(Table table) : table_(std::move(table)) {}
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;
  Scan(Scan&&) = delete;
  Scan& operator=(Scan&&) = delete;
  ~Scan() {
    set(abandoned_);
    if (thread_.joinable()) wait_in([this] { thread_.join(); });
  }

  [[nodiscard]] const Fields& fields() const { return table_.fields; }

  /// Null after the last. Throws what the scan threw.
  SharedBatch next() {
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
    wait_in([this] {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return ready_ || ended_; });
    });
    const std::scoped_lock lock(mutex_);
    if (!ready_ && failure_) std::rethrow_exception(failure_);
    changed_.notify_all();
    return std::exchange(ready_, nullptr);
  }

  std::string last_error;

 private:
  struct Abandoned : std::exception {};

  void run() {
    try {
      table_.scan([this](SharedBatch batch) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return !ready_ || abandoned_; });
        if (abandoned_) throw Abandoned();
        ready_ = std::move(batch);
        changed_.notify_all();
      });
    } catch (...) {
      failure_ = std::current_exception();
    }
    set(ended_);
  }

  void set(bool& flag) {
    const std::scoped_lock lock(mutex_);
    flag = true;
    changed_.notify_all();
  }

  Table table_;
  std::mutex mutex_;
  std::condition_variable changed_;
  SharedBatch ready_;
  std::exception_ptr failure_;  // Read only once the scan has ended.
  bool ended_ = false;
  bool abandoned_ = false;
  std::thread thread_;
};

Scan& scan_of(ArrowArrayStream* stream) { return *static_cast<Scan*>(stream->private_data); }

/// No exception may pass into the consumer.
template <typename Work>
int as_status(Scan& scan, const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    scan.last_error = error.what();
    return EIO;
  }
}

}  // namespace

ArrowSchema export_schema(const Fields& fields) {
  constexpr auto kFormats = std::to_array<const char*>({"b", "l", "g", "U"});
  std::vector<ArrowSchema> columns;
  columns.reserve(fields.size());
  for (const auto& [name, type, nullable] : fields) {
    columns.push_back(schema_of(kFormats[static_cast<std::size_t>(type)], name, kNullable));
  }
  return schema_of("+s", "", 0, std::move(columns));
}

ArrowArrayStream export_stream(Table table) {
  return {
      .get_schema =
          [](ArrowArrayStream* self, ArrowSchema* out) {
            Scan& scan = scan_of(self);
            return as_status(scan, [&] { *out = export_schema(scan.fields()); });
          },
      .get_next =
          [](ArrowArrayStream* self, ArrowArray* out) {
            Scan& scan = scan_of(self);
            return as_status(scan, [&] {
              const SharedBatch batch = scan.next();
              *out = batch ? export_batch(batch) : ArrowArray{};
            });
          },
      .get_last_error = [](ArrowArrayStream* self) { return scan_of(self).last_error.c_str(); },
      .release =
          [](ArrowArrayStream* self) {
            delete &scan_of(self);
            self->release = nullptr;
          },
      .private_data = new Scan(std::move(table)),
  };
}

}  // namespace tracewick::writers::arrow
