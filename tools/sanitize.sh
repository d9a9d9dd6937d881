# shellcheck shell=bash
# The C++ tests under sanitizers. Sourced by ./dev; these follow main_environment.

# build_sanitized FOLDER SANITIZERS PLAIN TARGET...
# To keep CI short, the folders that match PLAIN are linked from the main build as they are.
build_sanitized() {
  echo "Building $1" >&2
  local plain="/simdjson[.]cpp|/src/($3)/"
  [[ -z ${TRACEWICK_SLOW_TESTS:-} ]] || plain=
  PATH="$PWD/.dev/main/bin:$PATH" cmake -S . -B "$1" -G Ninja --log-level=WARNING \
    -DPython_EXECUTABLE="$PWD/.dev/main/bin/python" -DTRACEWICK_DEVELOPMENT=ON \
    -DTRACEWICK_SANITIZE="$2" -DTRACEWICK_PLAIN_SOURCES="$plain" \
    -DTRACEWICK_PLAIN_BUILD="$PWD/.dev/main/build" >/dev/null
  # Ninja does not know that the programs depend on the main build.
  rm -f "$1"/tests/cpp/*_tests
  .dev/main/bin/cmake --build "$1" --target "${@:4}" -- --quiet
}

# A sanitizer cannot map its memory under a wide address randomisation.
run_sanitized() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

test_memory() {
  build_sanitized .dev/asan address,undefined 'analysis|writers|trace/ranks' cpp_tests
  UBSAN_OPTIONS=print_stacktrace=1 run_sanitized .dev/asan/tests/cpp/cpp_tests --gtest_brief=1
}

test_threads() {
  build_sanitized .dev/tsan thread 'trace/ranks|readers/(wick|rocprof|torch_trace)' thread_tests gpu_threads
  export TSAN_OPTIONS="halt_on_error=1 atexit_sleep_ms=0"
  run_sanitized .dev/tsan/tests/cpp/thread_tests --gtest_brief=1

  .dev/main/bin/ninja --quiet -C .dev/main/build gpu_fakes
  local fakes=$PWD/.dev/main/build/tests/gpu trace=.dev/tsan/gpu.wick name
  for name in libcupti.so.13.fake libroctracer64.so.4 librocprofiler-sdk.so.1; do
    if [[ ! -f $fakes/$name ]]; then
      echo "Skipped $name, whose headers are not installed" >&2
      continue
    fi
    rm -rf $trace && mkdir $trace
    LD_LIBRARY_PATH=$fakes run_sanitized .dev/tsan/tests/gpu/gpu_threads "$fakes/$name" $trace
  done
}

# The whole package, in an environment of its own. Its files are compiled one by one.
test_package() {
  create_environment .dev/sanitized 3.13 3.12 3.14
  install_packages .dev/sanitized --group test pyarrow duckdb
  install_tracewick .dev/sanitized -C cmake.define.TRACEWICK_SANITIZE=address,undefined \
    -C cmake.define.TRACEWICK_UNITY=OFF -C install.strip=false
  local tests=("$@") logs=$PWD/.dev/sanitized/logs status=0
  ((${#tests[@]})) || tests=(tests/python/{recording,importing,export_and_diff,report})
  # These start a process without our environment, limit descriptors, or measure time or memory.
  local unfit="test_folder_limit or test_always_on or completion_in_bash or RLIMIT_NOFILE"
  unfit+=" or leave_no_memory or too_little_memory or unrecorded_calls_is_estimated"
  rm -rf "$logs" && mkdir "$logs"
  # Python is not instrumented, so the run-time library must come first. Any process may report.
  LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS="detect_leaks=0:handle_segv=0:allocator_may_return_null=1:log_path=$logs/asan" \
    UBSAN_OPTIONS="print_stacktrace=1:log_path=$logs/ubsan" PYTHONMALLOC=malloc \
    run_sanitized .dev/sanitized/bin/pytest "${PARALLEL[@]}" --ignore "$GPU_TESTS" \
    -k "not ($unfit)" "${tests[@]}" || status=$?
  if grep -rqs SUMMARY "$logs"; then
    cat "$logs"/* >&2
    return 1
  fi
  return $status
}
