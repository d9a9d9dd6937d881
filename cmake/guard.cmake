# The time-out guard. It needs no Python: its torch adapter and ctypes both call guard/api.h.
add_layer(guard Threads::Threads)

set(guard_module ${CMAKE_CURRENT_BINARY_DIR}/guard_module.cpp)
file(CONFIGURE OUTPUT ${guard_module} CONTENT "// A library needs a source file.\n")
add_library(tracewick_guard SHARED ${guard_module})
target_link_libraries(tracewick_guard PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,guard>)

install(TARGETS tracewick_guard LIBRARY DESTINATION tracewick/job/guard)
install(FILES src/guard/api.h DESTINATION tracewick/adapter/guard)
