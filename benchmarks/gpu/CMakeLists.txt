# What the check of a GPU machine builds there: the CUDA module, and the benchmark's floor.
cmake_minimum_required(VERSION 3.22)
project(drover_gpu_check VERSION ${DROVER_VERSION} LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)

add_subdirectory(../../jobs/cuda module)

find_package(CUDAToolkit REQUIRED)
add_executable(floor floor.cpp)
target_link_libraries(floor PRIVATE CUDA::cudart_static drover_cublas)
