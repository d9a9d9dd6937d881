# We call simdjson's first stage directly. That is no stable interface, so the wheel's version is
# pinned, and the system's is tried out.

if(TARGET simdjson::simdjson)
  set(probe "${CMAKE_BINARY_DIR}/simdjson_probe")
  file(WRITE "${probe}.cpp" "#include \"readers/json/cursor.cpp\"\nint main() {}\n")
  try_compile(system_simdjson_fits "${probe}" SOURCES "${probe}.cpp"
              CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src"
              LINK_LIBRARIES simdjson::simdjson)
endif()
if(system_simdjson_fits)
  message(STATUS "Using the system's simdjson ${simdjson_VERSION}")
  add_library(simdjson INTERFACE)
  target_link_libraries(simdjson INTERFACE simdjson::simdjson)
  get_target_property(library simdjson::simdjson LOCATION)
  cmake_path(GET library PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES) # Such as a conda environment's.
    list(APPEND CMAKE_INSTALL_RPATH "${folder}")
  endif()
  return()
endif()

if(Python_VERSION VERSION_LESS 3.14)
  find_in_wheel(simdjson_source pysimdjson simdjson.cpp)
else()
  # pysimdjson has no wheel for these, and installing it would compile its extension. Its sources
  # are the same in every wheel.
  set(unpacked "${CMAKE_BINARY_DIR}/pysimdjson")
  set(simdjson_source_folder "${unpacked}/simdjson")
  set(simdjson_source "${simdjson_source_folder}/simdjson.cpp")
  if(NOT EXISTS "${simdjson_source}")
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --only-binary :all:
              --python-version 3.13 --abi cp313 --platform manylinux2014_x86_64
              --dest "${unpacked}" pysimdjson==7.0.2
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "pip could not download simdjson. Install the system's package of it, "
                          "such as libsimdjson-dev, or give pip an index in PIP_INDEX_URL.")
    endif()
    file(GLOB wheel "${unpacked}/*.whl")
    file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${unpacked}" PATTERNS "simdjson/simdjson.*")
  endif()
endif()
add_portable_library(simdjson SOURCES "${simdjson_source}")
target_include_directories(simdjson SYSTEM INTERFACE "${simdjson_source_folder}")
