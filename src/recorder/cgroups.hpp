#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/kernel_file.hpp"

namespace tracewick::recorder {

/// The folders of the process's cgroup for a controller and of all above it, in version 1 or 2.
/// Some may not exist: a container may see its own cgroup as the root, under the host's path.
inline std::vector<std::string> own_cgroups(const std::string& controller) {
  KernelFile file("/proc/self/cgroup");
  std::string mount = "/sys/fs/cgroup";
  std::string path;
  for (std::string_view rest = file.read(); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    const std::string_view named = line.substr(line.find(':') + 1);
    const std::string controllers(named.substr(0, named.find(':')));
    const bool has_it = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (has_it || controllers.empty()) path = named.substr(named.find(':') + 1);
    if (has_it) {
      mount += "/" + controller;
      break;
    }
  }
  std::vector<std::string> folders = {mount + path};
  for (std::size_t slash = path.rfind('/'); slash != std::string::npos; slash = path.rfind('/')) {
    path.resize(slash);
    folders.push_back(mount + path);
  }
  return folders;
}

}  // namespace tracewick::recorder
