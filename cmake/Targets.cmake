# Compiler settings, and the one way to declare a folder's library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Users link the libraries into shared ones too. Calls within Drover are still inlined.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-fno-semantic-interposition>)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms inside the standard library.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()
if(DROVER_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(DROVER_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${DROVER_SANITIZE}>"
                      "$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  add_link_options(-fsanitize=${DROVER_SANITIZE})
  # GCC 12 then takes its own AVX-512 header for a mistake.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-uninitialized>)
  # The MPI transport's fences are between processes, which the thread sanitizer does not follow.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
endif()

# What lets loops vectorise. Neither -fno flag changes a result, or hides a NaN.
add_library(drover_tuning INTERFACE)
target_compile_features(drover_tuning INTERFACE cxx_std_20)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(ppc|powerpc)")
  set(drover_arch_flag -mcpu=${DROVER_ARCH})
else()
  set(drover_arch_flag -march=${DROVER_ARCH})
endif()
target_compile_options(drover_tuning INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${drover_arch_flag};-fno-math-errno;-fno-trapping-math;-fopenmp-simd>")

find_program(DROVER_CCACHE ccache)
if(DROVER_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${DROVER_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${DROVER_CCACHE})
endif()

# drover_precompile(<target>) has it read the headers that nearly every source needs from one
# precompiled copy. With ccache it does not, because ccache would then cache nothing.
function(drover_precompile target)
  if(CMAKE_CXX_COMPILER_LAUNCHER OR NOT DROVER_UNITY OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  if(NOT TARGET drover_headers)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cpp CONTENT "")
    add_library(drover_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
    target_link_libraries(drover_headers PRIVATE drover_core)
    target_precompile_headers(drover_headers PRIVATE
      <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <deque> <filesystem>
      <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <sstream>
      <stop_token> <string> <thread> <vector> <fmt/format.h> <fmt/ranges.h>)
  endif()
  target_precompile_headers(${target} REUSE_FROM drover_headers)
endfunction()

# drover_unite(<target> <sources>...) compiles the sources of each folder as one unit, so that the
# libraries' templates are read and optimised once for all of them. Two sources of one folder
# therefore cannot give private things the same name.
function(drover_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DROVER_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    get_filename_component(folder ${source} DIRECTORY)
    string(MAKE_C_IDENTIFIER "${target}_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# drover_export_folder(<target> <folder>) gives the folder an include root of its own, so
# `drover/<folder>/x.h` resolves only in targets that link this one.
function(drover_export_folder target folder)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${root}/drover/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/drover/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# drover_library(<folder> <sources>...) declares drover_<folder>.
function(drover_library folder)
  add_library(drover_${folder} STATIC ${ARGN})
  drover_export_folder(drover_${folder} ${folder})
  drover_unite(drover_${folder} ${ARGN})
  target_link_libraries(drover_${folder} PUBLIC drover_tuning)
  if(NOT folder STREQUAL core) # OpenMP changes its macros.
    drover_precompile(drover_${folder})
  endif()
endfunction()
