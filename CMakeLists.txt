cmake_minimum_required(VERSION 3.22)
project(drover VERSION 0.1.0 LANGUAGES C CXX) # FindHDF5 needs C

option(DROVER_TESTS "Build the tests" OFF)
option(DROVER_CUDA "Build the CUDA module, if there is an nvcc that can" ON)
option(DROVER_WERROR "Treat warnings as errors" OFF)
option(DROVER_UNITY "Compile each folder as one unit, which makes a whole build quicker" ON)
set(DROVER_ARCH native CACHE STRING "CPU to build for, as given to -march (x86-64-v3, znver3, ...)")
set(DROVER_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder includes only those before it.
add_subdirectory(core)
add_subdirectory(optim)
add_subdirectory(ps)
add_subdirectory(workers)
add_subdirectory(rl)
add_subdirectory(jobs)

add_subdirectory(tests/simulation EXCLUDE_FROM_ALL)
add_subdirectory(benchmarks EXCLUDE_FROM_ALL)

if(DROVER_CUDA)
  include(cmake/FindNvcc.cmake)
  if(drover_has_nvcc)
    add_subdirectory(jobs/cuda)
  endif()
endif()

include(cmake/Install.cmake)

if(DROVER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
