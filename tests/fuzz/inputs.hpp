#pragma once

// One input of the fuzzer is a whole trace: files, with `kNextFile` between them.
//
// A recording is mostly padding, and a byte put into one record would misplace all the rest. So a
// file that begins with our magic is in a short form: its header without the zeros at the end, and
// then pieces that each begin with `kMark` and a letter. run.py writes it.
//
//   C   a chunk's header; the chunk before is padded
//   T   a record's type, in one byte, and its payload
//   U   units as they are
//   E   the file is cut off here

#include <string>
#include <string_view>
#include <vector>

namespace tracewick::fuzz {

inline constexpr std::string_view kNextFile = "\n<file>\n";
inline constexpr std::string_view kMark = "\xfe\xfd\xfc";

std::vector<std::string> files_in(std::string_view input);

}  // namespace tracewick::fuzz
