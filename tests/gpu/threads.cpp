// Starts and stops one back end again and again while several threads launch, for ThreadSanitizer.
// Usage: gpu_threads LIBRARY EMPTY_FOLDER

#include <filesystem>
#include <thread>
#include <vector>

#include "fake.hpp"
#include "recorder/session.hpp"
#include "sources/cuda/cuda.hpp"
#include "sources/gpu/library.hpp"
#include "sources/rocm/rocm.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): any failure is the test's.
int main(int /*count*/, char** arguments) {
  using namespace tracewick;
  using namespace std::chrono_literals;
  const std::string path = arguments[1];
  const auto backend = [&]() -> gpu::Backend& {
    if (path.find("libroctracer") != std::string::npos) return rocm::roctracer_backend(path);
    if (path.find("librocprofiler") != std::string::npos)
      return rocm::rocprofiler_backend(path, true);
    return cuda::cupti_backend(path);
  };
  recorder::start({.folder = arguments[2], .max_bytes = std::size_t{1} << 20U});
  gpu::start(backend);
  const gpu::Function<void(std::uint64_t)> burst = gpu::Library(path, "").need("fake_burst");
  burst(1);  // The fake is not instrumented, so it sets itself up before there are threads.
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int count = 0; count < 3; ++count) {
    threads.emplace_back([&](const std::stop_token& stop) {
      // Few launches, since the instrumented decoder is a hundred times slower.
      for (int round = 0; round < 200 && !stop.stop_requested(); ++round) {
        burst(10);
        tw_instant(gpu::intern(TW_ANNOTATION, "burst"));
        std::this_thread::sleep_for(5ms);
      }
    });
  }
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(120ms);
    gpu::stop(1s);
    gpu::start(backend);
  }
  threads.clear();
  gpu::stop(1s);
  recorder::stop();
  const bool has_activity =
      std::filesystem::directory_iterator(arguments[2])->file_size() >= format::chunk_offset(4);
  return has_activity ? 0 : 1;
}
