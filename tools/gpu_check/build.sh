# shellcheck shell=bash
# Builds tracewick into .dev/gpu-check with no network, from a Python that has torch and nanobind.
# The recording half is complete. The reading half lacks what needs simdjson and zlib.

gpu_check_environment() {
  local python=${PYTHON:-python3} home=$PWD/.dev/gpu-check packages
  "$python" -m venv --without-pip "$home"
  packages=$("$home/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  "$python" -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$packages/outer.pth"
  PATH="$PATH:$(dirname "$(command -v "$python")")"
  cmake -S . -B "$home/build" -DCMAKE_BUILD_TYPE="${CMAKE_BUILD_TYPE:-Release}" \
    -DTRACEWICK_REDUCED=ON -DPython_EXECUTABLE="$home/bin/python" --log-level=WARNING
  cmake --build "$home/build" --parallel "$(nproc)"
  cp -r python/tracewick "$packages"
  cmake --install "$home/build" --prefix "$packages" >/dev/null
  printf '#!/bin/sh\nexec "%s" -m tracewick "$@"\n' "$home/bin/python" >"$home/bin/tracewick"
  chmod +x "$home/bin/tracewick"
}
