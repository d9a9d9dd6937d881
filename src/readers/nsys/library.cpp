#include "readers/nsys/library.hpp"

#include <dlfcn.h>

#include <string>

#include "readers/json/limits.hpp"

namespace tracewick::readers::nsys::sqlite {
namespace {

Library load() {
  void* const handle = ::dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_LOCAL);
  const auto find = [handle]<typename Entry>(Entry*& function, const std::string& name) {
    if (handle != nullptr)
      function = reinterpret_cast<Entry*>(::dlsym(handle, ("sqlite3_" + name).c_str()));
    if (function != nullptr) return;
    throw json::BadInput("reading it takes the SQLite library, and libsqlite3.so.0 does not load",
                         "Install it: `apt install libsqlite3-0` or `dnf install sqlite-libs`");
  };
  Library loaded{};
  find(loaded.open_v2, "open_v2");
  find(loaded.close_v2, "close_v2");
  find(loaded.errmsg, "errmsg");
  find(loaded.limit, "limit");
  find(loaded.prepare_v2, "prepare_v2");
  find(loaded.bind_int64, "bind_int64");
  find(loaded.step, "step");
  find(loaded.reset, "reset");
  find(loaded.finalize, "finalize");
  find(loaded.column_count, "column_count");
  find(loaded.column_value, "column_value");
  find(loaded.value_type, "value_type");
  find(loaded.value_int64, "value_int64");
  find(loaded.value_blob, "value_blob");
  find(loaded.value_bytes, "value_bytes");
  find(loaded.create_function, "create_function");
  find(loaded.user_data, "user_data");
  find(loaded.result_error_code, "result_error_code");
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library kLibrary = load();
  return kLibrary;
}

}  // namespace tracewick::readers::nsys::sqlite
