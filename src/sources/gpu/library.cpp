#include "sources/gpu/library.hpp"

#include <dlfcn.h>
#include <link.h>

namespace tracewick::gpu {

Library::Library(std::string path, const char* loss)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* const reason = dlerror();
  throw Unavailable(loss, reason == nullptr ? path_ + " does not load" : reason);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::need(const char* symbol) const {
  if (void* const address = find(symbol)) return address;
  throw Unavailable("gpu_unknown_version", path_ + " lacks " + symbol);
}

std::string loaded_library(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    const char* found = "";
  } search{prefix};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* context) {
        Search& wanted = *static_cast<Search*>(context);
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(wanted.prefix)) return 0;
        wanted.found = library->dlpi_name;
        return 1;
      },
      &search);
  return search.found;
}

}  // namespace tracewick::gpu
