# The tests compile these same files for the CPU.
set(kernels attend_decode.cu attend_prefill.cu elementwise.cu narrow.cu penalties.cu rope.cu sample.cu)
set(host_code blas.cpp check.cpp cuda_device.cpp stream.cpp ../nccl_library.cpp)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM host_code PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
# nvcc reads a file's headers anew for each kind of GPU, and CMake batches CUDA only from 3.31 on.
if(LLMBENCH_UNITY)
  list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${kernels})
  set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
  file(CONFIGURE OUTPUT ${kernels} CONTENT "${includes}")
endif()
set(LLMBENCH_CUDA_KERNELS ${kernels} CACHE INTERNAL "")
set(LLMBENCH_CUDA_HOST_CODE ${host_code} CACHE INTERNAL "")

if(NOT CUDAToolkit_FOUND)
  return()
endif()

add_library(llmbench_cuda MODULE ${kernels} ${host_code})
set_target_properties(llmbench_cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON
  LLMBENCH_UNSANITIZED ON LLMBENCH_BATCHED ON)
# So that kernels can call the constexpr methods of device.h.
target_compile_options(llmbench_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(llmbench_cuda PRIVATE
  CUDA::cublas CUDA::cudart_static fmt::fmt-header-only ${CMAKE_DL_LIBS})
add_dependencies(engine_device llmbench_cuda)
install(TARGETS llmbench_cuda LIBRARY DESTINATION lib/llmbench)
