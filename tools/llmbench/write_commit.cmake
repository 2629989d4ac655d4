# Usage: cmake -DSOURCES=DIR -DHEADER=FILE -P write_commit.cmake
# It runs at every build, and touches the header only when the commit has changed.

cmake_minimum_required(VERSION 3.25)

# A copy with no history of its own may lie inside someone else's repository.
if(EXISTS ${SOURCES}/.git)
  execute_process(COMMAND git describe --always --dirty=+changes --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${SOURCES} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${HEADER} CONTENT "#define LLMBENCH_COMMIT \"@commit@\"\n" @ONLY)
