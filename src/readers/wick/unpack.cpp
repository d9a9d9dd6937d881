#include "readers/wick/unpack.hpp"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "readers/json/input.hpp"
#include "readers/json/limits.hpp"
#include "trace/error.hpp"
#include "trace/scratch_file.hpp"

namespace tracewick::readers::wick {

SharedDescriptor unpacked(const std::filesystem::path& file, std::size_t most_bytes) {
  constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
  try {
    trace::ScratchFile copy("unpack " + file.string() + " here");
    trace::Progress unseen;
    const std::unique_ptr<json::Input> input = json::decoded(json::file_input(file, unseen));
    std::string piece(std::min(most_bytes, kPieceBytes), '\0');
    std::uint64_t written = 0;
    while (const std::size_t size = input->read(piece.data(), std::min(most_bytes, piece.size()))) {
      most_bytes -= size;
      copy.write(std::as_bytes(std::span(piece).first(size)), written);
      written += size;
    }
    return {new int(copy.release()), [](const int* owned) {
              ::close(*owned);
              delete owned;
            }};
  } catch (const json::BadInput& error) {
    throw trace::FileError(file, error.what(), error.fix);
  }
}

}  // namespace tracewick::readers::wick
