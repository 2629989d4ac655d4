add_library(nvml_double SHARED nvml_double.cpp)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)

add_library(nvml_abi_test OBJECT nvml_abi_test.cpp)
target_link_libraries(nvml_abi_test PRIVATE GTest::gtest)
find_path(NVML_INCLUDE_DIR nvml.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NVML_INCLUDE_DIR)
  target_compile_definitions(nvml_abi_test PRIVATE LLMBENCH_HAS_NVML_H)
  target_include_directories(nvml_abi_test SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
endif()

llmbench_test(monitor_test SOURCES gpus_test.cpp leaks_test.cpp monitor_test.cpp real_leaks_test.cpp
              LIBRARIES harness nvml_abi_test)
add_dependencies(monitor_test llmbench llmbench_tracer nccl_job nvml_double)
