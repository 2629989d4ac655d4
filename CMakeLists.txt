cmake_minimum_required(VERSION 3.25)
project(llmbench VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(LLMBENCH_WERROR "Treat warnings as errors" ON)
option(LLMBENCH_CUDA "Use the CUDA Toolkit if there is one" ON)
option(LLMBENCH_UNITY "Build files in batches: quicker from cold, slower after an edit" ON)
set(LLMBENCH_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize=")

# From here on, CUDAToolkit_FOUND alone says whether anything of NVIDIA's may be used.
if(LLMBENCH_CUDA)
  find_program(LLMBENCH_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(LLMBENCH_NVCC AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${LLMBENCH_NVCC} CACHE FILEPATH "The CUDA compiler")
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    # Machine code for the A100, the L4 and L40, and the H100, and PTX for all that came later.
    set(CMAKE_CUDA_ARCHITECTURES 80-real 89-real 90 CACHE STRING "The GPUs to compile for")
    enable_language(CUDA)
    find_package(CUDAToolkit 12 REQUIRED)
    set(CMAKE_CUDA_STANDARD 20)
    set(CMAKE_CUDA_STANDARD_REQUIRED ON)
    set(CMAKE_CUDA_EXTENSIONS OFF)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # which CMake knows from 3.25.2 on
  endif()
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA Toolkit: there will be no CUDA back end")
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

# Line tables are on in every build: reports name the engine's source lines.
set(host_options -g1 -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                 -Wno-missing-field-initializers)
set(nvcc_options -lineinfo)
if(LLMBENCH_WERROR)
  list(APPEND host_options -Werror)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
list(TRANSFORM host_options PREPEND -Xcompiler= OUTPUT_VARIABLE forwarded_options)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_options}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options};${forwarded_options}>")
# GCC 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
include_directories(${PROJECT_SOURCE_DIR})

# The build tree has the shape of an installation: the program finds its libraries relative to itself.
set(LLMBENCH_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/llmbench)

# A target sets LLMBENCH_UNSANITIZED when it must load into programs that are not ours.
if(LLMBENCH_SANITIZE)
  set(sanitized "$<NOT:$<BOOL:$<TARGET_PROPERTY:LLMBENCH_UNSANITIZED>>>")
  set(sanitizer_options
      -fsanitize=${LLMBENCH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<AND:${sanitized},$<COMPILE_LANGUAGE:C,CXX>>:${sanitizer_options}>")
  add_link_options("$<${sanitized}:-fsanitize=${LLMBENCH_SANITIZE}>")
  # Asio uses fences, of which GCC warns that ThreadSanitizer does not model them.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
  # Instrumented code makes GCC see uninitialized values in std::optional that are not there.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  message(STATUS "Building without protozero: there will be no gRPC client")
endif()

add_subdirectory(engine)
add_subdirectory(reports)
add_subdirectory(harness)
add_subdirectory(tools/llmbench)
add_subdirectory(tools/tracer)

install(DIRECTORY scenarios docs/schemas DESTINATION share/llmbench PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE README.md DESTINATION share/doc/llmbench)
install(DIRECTORY docs DESTINATION share/doc/llmbench PATTERN schemas EXCLUDE)
# So that the manual's links, and the README's commands, work where they are installed.
install(CODE [[
  set(manual "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/llmbench")
  file(CREATE_LINK ../../llmbench/scenarios "${manual}/scenarios" SYMBOLIC)
  file(CREATE_LINK ../../../llmbench/schemas "${manual}/docs/schemas" SYMBOLIC)
]])

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

if(LLMBENCH_UNITY)
  include(tools/unity.cmake)
  llmbench_batch_folder(${PROJECT_SOURCE_DIR})
endif()
