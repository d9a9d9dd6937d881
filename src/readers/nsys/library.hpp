#pragma once

// The part of SQLite's C interface that we call. The library is loaded at first use, so that a
// build needs no header, and a machine without it can still read every other format.

#include <cstdint>

namespace tracewick::readers::nsys::sqlite {

struct Connection;
struct Statement;
struct Value;
struct Context;

inline constexpr int kOk = 0;
inline constexpr int kTooBig = 18;
inline constexpr int kRow = 100;
inline constexpr int kDone = 101;
inline constexpr int kOpenReadOnly = 0x1;
inline constexpr int kOpenUri = 0x40;
inline constexpr int kOpenWithoutMutex = 0x8000;
inline constexpr int kUtf8 = 1;
inline constexpr int kDirectOnly = 0x80000;
inline constexpr int kLimitOnLength = 0;
enum class Type : int { kInteger = 1, kFloat, kText, kBlob, kNull };  // NOLINT(*-enum-size)

using Function = void (*)(Context*, int, Value**);

struct Library {
  int (*open_v2)(const char*, Connection**, int, const char*);
  int (*close_v2)(Connection*);
  const char* (*errmsg)(Connection*);
  int (*limit)(Connection*, int, int);
  int (*prepare_v2)(Connection*, const char*, int, Statement**, const char**);
  int (*bind_int64)(Statement*, int, std::int64_t);
  int (*step)(Statement*);
  int (*reset)(Statement*);
  int (*finalize)(Statement*);
  int (*column_count)(Statement*);
  Value* (*column_value)(Statement*, int);
  Type (*value_type)(Value*);
  std::int64_t (*value_int64)(Value*);
  const char* (*value_blob)(Value*);
  int (*value_bytes)(Value*);
  int (*create_function)(Connection*, const char*, int, int, void*, Function, Function,
                         void (*)(Context*));
  void* (*user_data)(Context*);
  void (*result_error_code)(Context*, int);
};

/// Throws `json::BadInput` if the machine has no SQLite library.
const Library& library();

}  // namespace tracewick::readers::nsys::sqlite
