# libdrover_cuda.so. It needs only the CUDA toolkit, so it can also be built alone,
# for a drover that was built elsewhere:
#   cmake -S jobs/cuda -B DIR -DDROVER_VERSION=x.y.z [-DNCCL_ROOT=...] [-DCUBLAS_ROOT=...] [-DCUDNN_ROOT=...]
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(drover_cuda VERSION ${DROVER_VERSION} LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
get_filename_component(source_root ${CMAKE_CURRENT_SOURCE_DIR}/../.. ABSOLUTE)

set(architectures_chosen "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD_DEFAULT "") # It is given by flag: CMake knows nvcc's C++20 only from 3.25.2.
find_package(CUDAToolkit 12 REQUIRED)
if(NOT architectures_chosen)
  # Machine code for each generation from the V100 that this toolkit knows, and PTX for those to
  # come. The code for a generation's first GPU runs on the rest of it.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(FILTER known INCLUDE REGEX "^(75|[7-9]0|..0)$")
  list(SORT known COMPARE NATURAL)
  list(POP_BACK known newest)
  list(TRANSFORM known APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES "${known};${newest}" CACHE STRING "CUDA architectures" FORCE)
endif()

# Some machines have cuBLAS, cuDNN and NCCL only as the pip wheels that PyTorch brings.
find_program(DROVER_WHEEL_PYTHON NAMES $ENV{PYTHON} python3)
execute_process(COMMAND ${DROVER_WHEEL_PYTHON} -c "import nvidia; print(*nvidia.__path__, sep=';')"
  OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(prefixes ${CUDAToolkit_LIBRARY_DIR}/.. ${CUDAToolkit_LIBRARY_ROOT})
foreach(folder IN LISTS wheels)
  list(APPEND prefixes ${folder}/cu${CUDAToolkit_VERSION_MAJOR} ${folder}/cublas ${folder}/cudnn ${folder}/nccl)
endforeach()

set(hints ${CUBLAS_ROOT} $ENV{CUBLAS_ROOT} ${CUDAToolkit_INCLUDE_DIRS} ${prefixes})
find_path(CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${hints} PATH_SUFFIXES include)
find_library(CUBLAS_LIBRARY NAMES cublas libcublas.so.${CUDAToolkit_VERSION_MAJOR} NAMES_PER_DIR
  HINTS ${CUBLAS_INCLUDE_DIR}/.. ${hints} PATH_SUFFIXES lib lib64)
find_library(CUBLASLT_LIBRARY NAMES cublasLt libcublasLt.so.${CUDAToolkit_VERSION_MAJOR} NAMES_PER_DIR
  HINTS ${CUBLAS_INCLUDE_DIR}/.. ${hints} PATH_SUFFIXES lib lib64)
if(NOT CUBLAS_INCLUDE_DIR OR NOT CUBLAS_LIBRARY OR NOT CUBLASLT_LIBRARY)
  message(FATAL_ERROR "cuBLAS ${CUDAToolkit_VERSION_MAJOR} is neither in the CUDA toolkit nor among "
    "the wheels of ${DROVER_WHEEL_PYTHON}. Set CUBLAS_ROOT to its prefix, or PYTHON to a Python that "
    "has PyTorch for this CUDA, or build for CPUs alone with -DDROVER_CUDA=OFF.")
endif()
add_library(drover_cublas INTERFACE)
target_include_directories(drover_cublas SYSTEM INTERFACE ${CUBLAS_INCLUDE_DIR})
target_link_libraries(drover_cublas INTERFACE ${CUBLAS_LIBRARY})

option(DROVER_CUDNN "Convolve with cuDNN where it is found" ON)
set(hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${prefixes})
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${hints} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 libcudnn.so.8 NAMES_PER_DIR
  HINTS ${CUDNN_INCLUDE_DIR}/.. ${hints} PATH_SUFFIXES lib lib64)

set(hints ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME} ${prefixes})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
  HINTS ${NCCL_INCLUDE_DIR}/.. ${hints} PATH_SUFFIXES lib lib64)

# What the real module and the tests' emulated one have in common.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/drover)
foreach(folder core optim workers rl)
  file(CREATE_LINK ${source_root}/${folder} ${CMAKE_CURRENT_BINARY_DIR}/include/drover/${folder} SYMBOLIC)
endforeach()
add_library(drover_cuda_sources INTERFACE)
target_sources(drover_cuda_sources INTERFACE
  ${CMAKE_CURRENT_SOURCE_DIR}/module.cu
  ${source_root}/core/cuda/backend.cpp
  ${source_root}/core/cuda/blas.cu
  ${source_root}/core/cuda/context.cpp
  ${source_root}/core/cuda/cuda_device.cu
  ${source_root}/core/cuda/graph_cache.cpp
  ${source_root}/core/cuda/operation.cpp
  ${source_root}/core/cuda/sparse.cu
  ${source_root}/core/cuda/unfolding.cu)
target_include_directories(drover_cuda_sources INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_include_directories(drover_cuda_sources SYSTEM
  INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUBLAS_INCLUDE_DIR})
target_compile_options(drover_cuda_sources INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd>)
target_compile_definitions(drover_cuda_sources
  INTERFACE DROVER_CUDA_MODULE DROVER_VERSION="${PROJECT_VERSION}")

if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_sources(drover_cuda_sources INTERFACE ${source_root}/core/cuda/nccl_collective.cpp)
  target_include_directories(drover_cuda_sources SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
  set(nccl ${NCCL_LIBRARY})
else()
  message(STATUS "NCCL was not found, so GPUs will reduce through MPI; set NCCL_ROOT to use it")
  target_sources(drover_cuda_sources INTERFACE ${source_root}/core/cuda/no_nccl.cpp)
endif()

if(DROVER_CUDNN AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
  target_sources(drover_cuda_sources INTERFACE ${source_root}/core/cuda/cudnn.cu)
  target_include_directories(drover_cuda_sources SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
  set(cudnn ${CUDNN_LIBRARY})
else()
  message(STATUS "Without cuDNN, GPUs will convolve by unfolding images; set CUDNN_ROOT to use it")
  target_sources(drover_cuda_sources INTERFACE ${source_root}/core/cuda/no_cudnn.cpp)
endif()

add_library(drover_cuda MODULE)
target_link_libraries(drover_cuda PRIVATE drover_cuda_sources ${CUBLASLT_LIBRARY} ${cudnn} ${nccl})
target_link_options(drover_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(drover_cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(nvcc_flags -std=c++20 -Wno-deprecated-gpu-targets -Xptxas=--warn-on-spills
  -Xcompiler=-Wall,-Wextra,-Wno-unknown-pragmas,-Wno-missing-field-initializers)
if(DROVER_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings -Xptxas=--warning-as-error -Xcompiler=-Werror)
endif()
target_compile_options(drover_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
