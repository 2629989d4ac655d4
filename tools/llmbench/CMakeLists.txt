set(commit_header ${CMAKE_CURRENT_BINARY_DIR}/llmbench_commit.h)
set(write_commit ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR} -DHEADER=${commit_header}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/write_commit.cmake)
execute_process(COMMAND ${write_commit})  # for the linter, which may run before any build
add_custom_target(llmbench_commit COMMAND ${write_commit} BYPRODUCTS ${commit_header}
                  COMMENT "Reading the commit" VERBATIM)

set(back_ends "cpu, hostccl")
if(TARGET hostccl_mpi)
  string(APPEND back_ends ", mpi")
endif()
if(TARGET llmbench_cuda)
  string(APPEND back_ends ", cuda ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
endif()
if(PROTOZERO_INCLUDE_DIR)
  string(APPEND back_ends ", grpc")
endif()

# Apart, so that a new commit compiles one small file.
add_library(llmbench_version STATIC version.cpp)
target_include_directories(llmbench_version SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(llmbench_version PRIVATE
  LLMBENCH_VERSION="${PROJECT_VERSION}" LLMBENCH_BACK_ENDS="${back_ends}")
add_dependencies(llmbench_version llmbench_commit)

add_executable(llmbench
  analyze.cpp command_line.cpp compare.cpp completion.cpp contender.cpp doctor.cpp dump.cpp env.cpp
  main.cpp minimize.cpp run.cpp serve.cpp snapshot.cpp trace.cpp)
set_target_properties(llmbench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LLMBENCH_BIN_DIR})
target_link_libraries(llmbench PRIVATE
  engine_server harness_series harness_trials llmbench_version CLI11::CLI11 spdlog::spdlog)
add_dependencies(llmbench hostccl llmbench_tracer)

install(TARGETS llmbench)
install(FILES completions/llmbench.bash DESTINATION share/bash-completion/completions RENAME llmbench)
install(FILES completions/llmbench.zsh DESTINATION share/zsh/site-functions RENAME _llmbench)
install(FILES completions/llmbench.fish DESTINATION share/fish/vendor_completions.d)
