# For ./dev sanitize, which builds in folders of its own.
set(TRACEWICK_SANITIZE "" CACHE STRING "What to give -fsanitize: address,undefined or thread")
set(TRACEWICK_PLAIN_SOURCES "" CACHE STRING "A pattern for folders to take from the plain build")
set(TRACEWICK_PLAIN_BUILD "" CACHE PATH "A finished build folder without sanitizers")

if(NOT TRACEWICK_SANITIZE)
  return()
endif()

# Unoptimised, since building takes far longer than the tests do.
add_compile_options(-O0 -g1 -w -fno-lto -fsanitize=${TRACEWICK_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${TRACEWICK_SANITIZE})

if(NOT TRACEWICK_PLAIN_SOURCES)
  return()
endif()

if(TRACEWICK_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # The quick build also does without inline checks, and those that guard every use of a pointer.
  add_compile_options(--param=asan-instrumentation-with-call-threshold=0
                      -fno-sanitize=null,alignment,vptr,pointer-overflow)
endif()

# The plain libraries come last, so the linker takes from them only what is left out here.
set(divisible_libraries writers analysis readers trace simdjson)
string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--start-group")
foreach(library IN LISTS divisible_libraries)
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " '${TRACEWICK_PLAIN_BUILD}/lib${library}.a'")
endforeach()
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -Wl,--end-group")

function(leave_out_plain_sources)
  foreach(library IN LISTS divisible_libraries)
    get_target_property(sources ${library} SOURCES)
    list(FILTER sources EXCLUDE REGEX "${TRACEWICK_PLAIN_SOURCES}")
    set_target_properties(${library} PROPERTIES SOURCES "${sources};${CMAKE_CURRENT_LIST_FILE}"
                                                LINKER_LANGUAGE CXX)
  endforeach()
endfunction()
cmake_language(DEFER CALL leave_out_plain_sources)
