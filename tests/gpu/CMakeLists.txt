# Fake vendor libraries, built against the real headers in the wheels that torch brings. A fake
# whose headers are missing is left out, and its tests are skipped.

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(cuda13 "${Python_SITELIB}/nvidia/cu13/include")
set(cuda12 "${Python_SITELIB}/triton/backends/nvidia/include")
set(rocm "${Python_SITELIB}/triton/backends/amd/include")
add_custom_target(gpu_fakes)

# add_fake(TARGET FILE_NAME SOURCES ... NEEDS header HEADERS folder...)
function(add_fake target file_name)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "NEEDS" "SOURCES;HEADERS")
  if(given_NEEDS AND NOT EXISTS "${given_NEEDS}")
    return()
  endif()
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${given_SOURCES})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME "${file_name}" SUFFIX "")
  target_include_directories(${target} SYSTEM PRIVATE ${given_HEADERS})
  target_compile_definitions(${target} PRIVATE __HIP_PLATFORM_AMD__)
  target_link_libraries(${target} PRIVATE settings Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE -Wl,-soname,${file_name})
  add_dependencies(gpu_fakes ${target})
endfunction()

add_fake(fake_cuda libcuda.so.1 SOURCES fake_driver.cpp)
add_fake(fake_hip libamdhip64.so SOURCES fake_driver.cpp)
add_fake(fake_cupti12 libcupti.so.12.fake SOURCES fake_cupti.cpp
         NEEDS "${cuda12}/cupti_activity.h" HEADERS "${cuda12}")
# No wheel that torch brings has CUDA 13's crt/ headers, which only define function attributes.
if(EXISTS "${cuda12}/crt")
  add_fake(fake_cupti13 libcupti.so.13.fake SOURCES fake_cupti.cpp
           NEEDS "${cuda13}/cupti_activity.h" HEADERS "${cuda13}" "${cuda12}")
endif()
add_fake(fake_cupti_toolkit libcupti.so.toolkit.fake SOURCES fake_cupti.cpp
         NEEDS /usr/local/cuda/include/cupti_activity.h HEADERS /usr/local/cuda/include)
add_fake(nvtx_client libnvtx_client.so SOURCES nvtx_client.cpp
         NEEDS "${cuda13}/nvtx3/nvToolsExt.h" HEADERS "${cuda13}")
add_fake(fake_roctracer libroctracer64.so.4 SOURCES fake_roctracer.cpp
         NEEDS "${rocm}/roctracer/roctracer.h" HEADERS "${rocm}")
add_fake(fake_rocprofiler librocprofiler-sdk.so.1 SOURCES fake_rocprofiler.cpp rocm_abi.cpp
         NEEDS "${rocm}/rocprofiler-sdk/fwd.h" HEADERS "${rocm}")

# For ./dev sanitize, which runs it on the fakes of the main build.
add_executable(gpu_threads EXCLUDE_FROM_ALL threads.cpp)
target_link_libraries(gpu_threads PRIVATE gpu_capture)
