# Programs to trace. They know nothing of the tracer.
add_executable(nccl_job programs/nccl_job.cpp)
target_link_libraries(nccl_job PRIVATE hostccl nvtx_standalone Threads::Threads)
target_compile_options(nccl_job PRIVATE -fno-plt -fno-optimize-sibling-calls)

add_library(private_user MODULE programs/private_user.cpp)
target_link_libraries(private_user PRIVATE null_nccl)
add_library(hostccl_user MODULE programs/private_user.cpp)
target_link_libraries(hostccl_user PRIVATE hostccl)
add_library(other_preload MODULE programs/other_preload.cpp)
add_library(null_nccl SHARED programs/null_nccl.cpp)
add_executable(loader_job programs/loader_job.cpp)
add_executable(unruly_job programs/unruly_job.cpp)
target_link_libraries(unruly_job PRIVATE null_nccl Threads::Threads)
set_target_properties(private_user hostccl_user other_preload null_nccl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# A sanitizer's dlopen would change whose scope is searched, which is what these test.
set_target_properties(private_user other_preload null_nccl loader_job unruly_job PROPERTIES
  LLMBENCH_UNSANITIZED ON)

add_library(recent_nccl SHARED programs/recent_nccl.cpp)
add_library(current_device SHARED programs/current_device.cpp)
set_target_properties(current_device PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(recent_nccl current_device PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lifecycle)
add_executable(lifecycle_job programs/lifecycle_job.cpp)
target_link_libraries(lifecycle_job PRIVATE current_device recent_nccl Threads::Threads)
set_target_properties(recent_nccl current_device lifecycle_job PROPERTIES LLMBENCH_UNSANITIZED ON)

# With C++ linkage, our declarations can stand beside NVIDIA's in one file.
set(declarations ${PROJECT_SOURCE_DIR}/engine/abi/nccl.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations})
file(READ ${declarations} text)
string(REPLACE "extern \"C\"" "namespace ours" text "${text}")
file(CONFIGURE OUTPUT our_nccl.h CONTENT "${text}" @ONLY)
add_library(nccl_abi_test OBJECT nccl_abi_test.cpp)
target_link_libraries(nccl_abi_test PRIVATE GTest::gtest)
if(CUDAToolkit_FOUND)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR)
  target_compile_definitions(nccl_abi_test PRIVATE LLMBENCH_HAS_NCCL_H)
  target_include_directories(nccl_abi_test SYSTEM PRIVATE
    ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
endif()

llmbench_test(tracer_test SOURCES lifecycle_test.cpp tracer_test.cpp LIBRARIES harness nccl_abi_test)
add_dependencies(tracer_test
  hostccl_user lifecycle_job llmbench_tracer loader_job nccl_job null_nccl other_preload
  private_user unruly_job)

# The tracer looks for the driver by this name.
add_library(model_cuda SHARED programs/model_cuda.cpp)
set_target_properties(model_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
add_library(model_nccl SHARED programs/model_nccl.cpp)
target_link_libraries(model_nccl PUBLIC model_cuda)
set_target_properties(model_cuda model_nccl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/model)
add_executable(model_job programs/model_job.cpp)
target_link_libraries(model_job PRIVATE model_nccl)
target_compile_options(model_job PRIVATE -fno-optimize-sibling-calls)

llmbench_test(plugin_test SOURCES plugin_test.cpp LIBRARIES nlohmann_json::nlohmann_json)
add_dependencies(plugin_test llmbench model_job)
