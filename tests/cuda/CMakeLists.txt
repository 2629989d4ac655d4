add_library(cuda_parity OBJECT
  attention_parity_test.cpp devices.cpp generation.cpp model_parity_test.cpp parity_test.cpp)
target_link_libraries(cuda_parity PUBLIC engine_runtime test_support)

# One of the checks in tests/gpu runs this.
if(CUDAToolkit_FOUND)
  add_executable(cuda_parity_gpu_test real_target.cpp)
  target_link_libraries(cuda_parity_gpu_test PRIVATE cuda_parity GTest::gtest_main)
endif()

# The emulation always runs under AddressSanitizer, which excludes ThreadSanitizer.
if(LLMBENCH_SANITIZE MATCHES thread)
  return()
endif()
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/emulated)

# These two have the names of NVIDIA's libraries, so that dlopen finds them already loaded.
add_library(emulated_cuda SHARED
  emulation/cublas.cpp emulation/fiber.cpp emulation/grid.cpp emulation/runtime.cpp)
# A fiber's first frame never returns, so a sanitizer's marks on it would outlast it.
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LLMBENCH_UNSANITIZED ON)
target_include_directories(emulated_cuda BEFORE PUBLIC toolkit)
target_compile_options(emulated_cuda PUBLIC -ftls-model=initial-exec
                                     PRIVATE -fno-semantic-interposition)
target_link_options(emulated_cuda PUBLIC ${sanitizers} LINKER:--no-as-needed)
target_link_libraries(emulated_cuda PUBLIC hostccl)

add_library(emulated_nccl SHARED emulation/nccl.cpp)
set_target_properties(emulated_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
target_link_libraries(emulated_nccl PRIVATE emulated_cuda ${CMAKE_DL_LIBS})

# The back end's own sources. Its only thread-local variables are the kernels' shared memory.
add_library(emulated_back_end SHARED ${LLMBENCH_CUDA_KERNELS} ${LLMBENCH_CUDA_HOST_CODE})
set_source_files_properties(${LLMBENCH_CUDA_KERNELS} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-Wno-unknown-pragmas;-Wno-subobject-linkage;-fno-strict-aliasing")
set_target_properties(emulated_back_end PROPERTIES
  OUTPUT_NAME llmbench_cuda CXX_VISIBILITY_PRESET hidden LLMBENCH_BATCHED ON)
target_compile_options(emulated_back_end PRIVATE ${sanitizers} -O1)
target_link_libraries(emulated_back_end PRIVATE emulated_cuda fmt::fmt ${CMAKE_DL_LIBS})

llmbench_test(cuda_emulated_test
  SOURCES emulated_target.cpp emulation_test.cpp host_code_test.cpp
  LIBRARIES cuda_parity emulated_back_end emulated_nccl emulated_cuda)
target_compile_definitions(cuda_emulated_test PRIVATE
  LLMBENCH_EMULATED_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
