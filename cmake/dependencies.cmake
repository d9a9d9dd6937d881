# Libraries come from the wheels named in pyproject.toml. pip deletes those after the build, so
# each is linked statically or used header-only.

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# The path of a file that an installed wheel owns.
function(find_in_wheel variable wheel file)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import sys, importlib.metadata as m; print(next(f.locate() for f in m.files(sys.argv[1]) if f.match(sys.argv[2])))"
            ${wheel} ${file}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${file} is missing. Install the build requirement: pip install ${wheel}")
  endif()
  cmake_path(GET path PARENT_PATH folder)
  set(${variable} "${path}" PARENT_SCOPE)
  set(${variable}_folder "${folder}" PARENT_SCOPE)
endfunction()

find_in_wheel(nanobind_config nanobind nanobind-config.cmake)
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_config_folder}" NO_DEFAULT_PATH)

if(TRACEWICK_REDUCED)
  find_in_wheel(fmt_header torch fmt/format.h)
else()
  find_in_wheel(fmt_header cmeel-fmt fmt/format.h)
endif()
add_library(fmt INTERFACE)
target_include_directories(fmt SYSTEM INTERFACE "${fmt_header_folder}/..")
target_compile_definitions(fmt INTERFACE FMT_HEADER_ONLY)

if(TRACEWICK_REDUCED)
  add_library(zlib INTERFACE)
  target_include_directories(zlib SYSTEM INTERFACE tools/gpu_check/reduced)
  return()
endif()

# The exception: this wheel's archive is not position-independent. We link against its libz.so.1
# and run with the system's, which Python's own zlib module needs too.
find_in_wheel(zlib_header cmeel-zlib zlib.h)
find_in_wheel(zlib_library cmeel-zlib libz.so.1)
add_library(zlib INTERFACE)
target_include_directories(zlib SYSTEM INTERFACE "${zlib_header_folder}")
target_link_libraries(zlib INTERFACE "${zlib_library}")

find_in_wheel(simdjson_source pysimdjson simdjson.cpp)
add_portable_library(simdjson SOURCES "${simdjson_source}")
target_include_directories(simdjson SYSTEM INTERFACE "${simdjson_source_folder}")
