cmake_minimum_required(VERSION 3.25)
project(llmbench VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(LLMBENCH_WERROR "Treat warnings as errors" ON)
set(LLMBENCH_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize=")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Line tables are on in every build: reports name the engine's source lines.
add_compile_options(-g1 -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers $<$<BOOL:${LLMBENCH_WERROR}>:-Werror>)
# GCC 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
include_directories(${PROJECT_SOURCE_DIR})

# The build tree has the shape of an installation: the program finds its libraries relative to itself.
set(LLMBENCH_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/llmbench)

# A target sets LLMBENCH_UNSANITIZED when it must load into programs that are not ours.
if(LLMBENCH_SANITIZE)
  set(sanitized "$<NOT:$<BOOL:$<TARGET_PROPERTY:LLMBENCH_UNSANITIZED>>>")
  add_compile_options(
    "$<${sanitized}:-fsanitize=${LLMBENCH_SANITIZE};-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  add_link_options("$<${sanitized}:-fsanitize=${LLMBENCH_SANITIZE}>")
  # Asio uses fences, of which GCC warns that ThreadSanitizer does not model them.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

add_subdirectory(engine)
add_subdirectory(reports)
add_subdirectory(harness)
add_subdirectory(tools/llmbench)
add_subdirectory(tools/tracer)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
