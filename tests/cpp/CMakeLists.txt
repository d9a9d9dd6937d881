include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(
  googletest URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(cpp_tests EXCLUDE_FROM_ALL ${sources})
build_by_folder(cpp_tests ${sources})
target_include_directories(cpp_tests PRIVATE .)
# The code under test is optimised in its own libraries; this halves the time to build the tests.
target_compile_options(cpp_tests PRIVATE -O0)
target_link_libraries(cpp_tests PRIVATE recorder readers analysis writers GTest::gtest_main
                                        $<TARGET_NAME_IF_EXISTS:guard>)

if(TRACEWICK_SANITIZE STREQUAL thread)
  file(GLOB threaded CONFIGURE_DEPENDS threads/*.cpp readers/json_test.cpp)
  add_executable(thread_tests EXCLUDE_FROM_ALL ${threaded})
  build_by_folder(thread_tests ${threaded})
  target_include_directories(thread_tests PRIVATE .)
  target_link_libraries(thread_tests PRIVATE recorder readers guard GTest::gtest_main)
endif()
