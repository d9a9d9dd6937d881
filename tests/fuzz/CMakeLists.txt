# The libFuzzer program for the readers. `./dev fuzz` builds and runs it.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_harness OBJECT EXCLUDE_FROM_ALL ${sources})
build_by_folder(fuzz_harness ${sources})
target_link_libraries(fuzz_harness PUBLIC readers analysis writers)
if(NOT TRACEWICK_FUZZ)
  return() # The ordinary build knows the harness only so that it is linted.
endif()

set(checks -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr,function)
foreach(layer format trace readers analysis writers)
  target_compile_options(${layer} PRIVATE -O1 -gline-tables-only ${checks}
                         -fsanitize-coverage=inline-8bit-counters,pc-table
                         -Wno-deprecated-declarations) # Inside GCC 12's std::stable_sort.
  target_compile_definitions(${layer} PRIVATE _GLIBCXX_ASSERTIONS)
endforeach()
# Sums may wrap, but a reader's times must not. Tracing comparisons is slow, and pays only here.
target_compile_options(readers PRIVATE -fsanitize=signed-integer-overflow
                       -fsanitize-coverage=trace-cmp)
# These checks double the time to build, and ASan catches most of what they would.
foreach(layer analysis writers)
  target_compile_options(${layer} PRIVATE -fno-sanitize=null,alignment,pointer-overflow,object-size)
endforeach()
foreach(other simdjson fuzz_harness)
  target_compile_options(${other} PRIVATE -O1 -fsanitize=address)
endforeach()

add_executable(fuzz_readers)
target_link_libraries(fuzz_readers PRIVATE fuzz_harness)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer ${checks})
