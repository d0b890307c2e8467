# Sets drover_has_nvcc. A toolkit that is absent, too old, or at odds with the host compiler costs
# only the GPU module.
include(CheckLanguage)
check_language(CUDA)
set(drover_has_nvcc FALSE)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_says)
  if(nvcc_says MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(drover_has_nvcc TRUE)
  endif()
else()
  unset(CMAKE_CUDA_COMPILER CACHE) # Look again next time: a module may have been loaded since.
endif()
if(NOT drover_has_nvcc)
  message(STATUS "No working nvcc of CUDA 12 or later was found, so Drover will use only CPUs")
endif()
