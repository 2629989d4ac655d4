# The checks that need a GPU. All that they use is gathered in one folder beside bin/ and lib/, and
# found from there, so that the three can be moved to another machine.
#
# Every *_test.cpp here goes into gpu_test. Every programs/*.cu becomes a program, with the static
# CUDA runtime, and NCCL if it calls it. Scripts in programs/ are copied.
set(checks ${PROJECT_BINARY_DIR}/checks)
file(MAKE_DIRECTORY ${checks}/programs ${checks}/scenarios/faults)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(gpu_test gpu.cpp main.cpp ${tests} ../engine/server.cpp)
target_compile_options(gpu_test PRIVATE -O0)  # as in llmbench_test
target_link_libraries(gpu_test PRIVATE test_support reports ${CMAKE_DL_LIBS})
set_target_properties(gpu_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${checks})
add_dependencies(gpu_test llmbench)
gtest_discover_tests(gpu_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                     TEST_PREFIX gpu. PROPERTIES RUN_SERIAL ON)

file(GLOB scripts CONFIGURE_DEPENDS programs/*.py programs/*.sh)
foreach(script ${scripts})
  configure_file(${script} ${checks}/programs/ COPYONLY)
endforeach()
file(GLOB scenarios CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/scenarios/faults/*.yaml)
foreach(scenario ${scenarios})
  configure_file(${scenario} ${checks}/scenarios/faults/ COPYONLY)
endforeach()
foreach(scenario 7b concurrency)
  configure_file(${PROJECT_SOURCE_DIR}/scenarios/${scenario}.yaml ${checks}/scenarios/ COPYONLY)
endforeach()
configure_file(gpu-check.in ${checks}/gpu-check @ONLY)

if(TARGET cuda_parity_gpu_test)
  set_target_properties(cuda_parity_gpu_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${checks}/programs)
  add_dependencies(gpu_test cuda_parity_gpu_test)
endif()

if(CUDAToolkit_FOUND)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_compile_definitions(gpu_test PRIVATE LLMBENCH_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS programs/*.cu)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(gpu_${name} ${source})
    target_include_directories(gpu_${name} SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_options(gpu_${name} PRIVATE LINKER:--as-needed)
    target_link_libraries(gpu_${name} PRIVATE ${NCCL_LIBRARY})
    set_target_properties(gpu_${name} PROPERTIES
      OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${checks}/programs
      LLMBENCH_UNSANITIZED ON)
    add_dependencies(gpu_test gpu_${name})
  endforeach()
endif()

# A sanitized build is not fit to measure, nor small enough to pack.
if(NOT LLMBENCH_SANITIZE)
  add_custom_target(gpu_bundle ALL
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack.sh ${PROJECT_BINARY_DIR} VERBATIM)
  add_dependencies(gpu_bundle gpu_test)
  llmbench_test(bundle_test SOURCES bundle_startup.cpp)
  add_dependencies(bundle_test gpu_bundle)
endif()

if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY AND TARGET gpu_bundle)
  add_custom_target(gpu-check)
  add_dependencies(gpu-check gpu_bundle)
else()
  add_custom_target(gpu-check
    COMMAND ${CMAKE_COMMAND} -E echo "The bundle needs a release build, the CUDA Toolkit and NCCL."
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
endif()
