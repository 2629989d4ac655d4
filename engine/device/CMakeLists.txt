# NVIDIA's own NVTX where the CUDA Toolkit provides it.
if(CUDAToolkit_FOUND)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
add_library(nvtx_standalone STATIC nvtx_standalone.cpp)
target_link_libraries(nvtx_standalone PRIVATE ${CMAKE_DL_LIBS})
if(CUDAToolkit_FOUND AND NVTX_INCLUDE_DIR)
  add_library(nvtx_toolkit STATIC nvtx_toolkit.cpp)
  target_include_directories(nvtx_toolkit SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_link_libraries(nvtx_toolkit PRIVATE ${CMAKE_DL_LIBS})
  add_library(engine_nvtx ALIAS nvtx_toolkit)
else()
  add_library(engine_nvtx ALIAS nvtx_standalone)
endif()

# A product that the compiler fused into a sum in one tile, and not in another, would make a row's
# result depend on its batch. SVE's vectors have no size, so they cannot be kept in arrays.
add_library(engine_cpu_kernels STATIC
  cpu/attention.cpp cpu/elementwise.cpp cpu/matmul.cpp cpu/packed_weights.cpp cpu/query_tiles.cpp
  cpu/sampler.cpp cpu/thread_pool.cpp)
target_link_libraries(engine_cpu_kernels PUBLIC PkgConfig::highway PRIVATE fmt::fmt Threads::Threads)
target_compile_options(engine_cpu_kernels PRIVATE -ffp-contract=off)
target_compile_definitions(engine_cpu_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

add_library(engine_device STATIC
  cuda_module.cpp device.cpp nccl_library.cpp cpu/cores.cpp cpu/cpu_device.cpp cpu/memory.cpp)
target_link_libraries(engine_device
  PUBLIC engine_cpu_kernels engine_nvtx PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
add_dependencies(engine_device hostccl)

add_subdirectory(cuda)
