# The CUDA module's own sources on an emulator of CUDA and its libraries, so that they run without a
# GPU. Load it with DROVER_CUDA_MODULE; emulator/settings.h lists its settings. It is never installed.

get_target_property(module_sources drover_cuda_sources INTERFACE_SOURCES)
get_target_property(module_includes drover_cuda_sources INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(nvidia_includes drover_cuda_sources INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)

add_library(drover_cuda_emulator OBJECT
  emulator/copies.cpp
  emulator/cublas.cpp
  emulator/cublas_lt.cpp
  emulator/driver.cpp
  emulator/graphs.cpp
  emulator/launch.cpp
  emulator/memory.cpp
  emulator/product.cpp
  emulator/settings.cpp
  emulator/stats.cpp
  emulator/streams.cpp
  emulator/threads.cpp)
target_include_directories(drover_cuda_emulator PUBLIC .. PRIVATE ${module_includes})
target_include_directories(drover_cuda_emulator SYSTEM PUBLIC ${nvidia_includes})
target_link_libraries(drover_cuda_emulator PUBLIC drover_tuning Boost::context Threads::Threads)
if(DROVER_CUDNN AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
  target_sources(drover_cuda_emulator PRIVATE emulator/cudnn.cpp)
endif()

list(FILTER module_sources INCLUDE REGEX "\\.cu$")
set(as_cuda -include ${CMAKE_CURRENT_SOURCE_DIR}/emulator/prelude.h -Wno-unknown-pragmas
            $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-pointer>) # See InRegisters.
# So that emulator/threads.cpp can count a loop's turns, each must pass the same place.
set(metered -O1 -fsanitize-coverage=trace-pc)
set_source_files_properties(${module_sources} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "${as_cuda};${metered}")
set_source_files_properties(teeth_test.cpp PROPERTIES COMPILE_OPTIONS -Wno-unknown-pragmas)
add_library(drover_cuda_emulated MODULE)
target_link_libraries(drover_cuda_emulated PRIVATE drover_cuda_sources drover_cuda_emulator)
target_link_options(drover_cuda_emulated PRIVATE LINKER:--no-undefined)
set_target_properties(drover_cuda_emulator drover_cuda_emulated PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# drover_emulated_test(<name> <command>...) hides the machine's own choice of GPUs from it.
function(drover_emulated_test name)
  drover_test(${name} cuda-emulated ${ARGN})
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
    DROVER_CUDA_MODULE=$<TARGET_FILE:drover_cuda_emulated> DROVER_TEST_DEVICE=cuda)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset:)
endfunction()

# The conformance suites, which tests/CMakeLists.txt runs on the CPU.
foreach(suite device vectors)
  drover_emulated_test(emulated_${suite} $<TARGET_FILE:unit_tests> --test-suite=${suite})
  drover_test(cuda_${suite} "cuda;unsanitized" $<TARGET_FILE:unit_tests> --test-suite=${suite})
  set_property(TEST cuda_${suite} APPEND PROPERTY ENVIRONMENT
    DROVER_CUDA_MODULE=$<TARGET_FILE:drover_cuda> DROVER_TEST_DEVICE=cuda)
  set_tests_properties(cuda_${suite} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

foreach(fault no_capture no_convolution no_epilogue)
  drover_emulated_test(emulated_${fault}
    env EMULATED_FAULT=${fault} $<TARGET_FILE:unit_tests> --test-suite=device)
endforeach()

drover_program_test(emulated_gpus "cuda-emulated;unsanitized")
drover_program_test(gpu_budgets "cuda-emulated;unsanitized")
drover_program_test(gpu_bundle "cuda-emulated;unsanitized")
drover_program_test(gpu_machine_code "cuda-emulated;unsanitized")
set_property(TEST program_emulated_gpus program_gpu_budgets program_gpu_bundle
  program_gpu_machine_code APPEND PROPERTY ENVIRONMENT CUDA_MODULE=$<TARGET_FILE:drover_cuda>
  EMULATED_MODULE=$<TARGET_FILE:drover_cuda_emulated> NVCC=${CMAKE_CUDA_COMPILER})

drover_test(emulated_rl_updates "cuda-emulated;torch;unsanitized"
  env DROVER_CUDA_MODULE=$<TARGET_FILE:drover_cuda_emulated> CUDA_VISIBLE_DEVICES=0
  ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/program/test_rl_updates.py)

# The GPU benchmark's floor, so that its calls are checked too. Its figure here means nothing.
add_executable(emulated_floor ${PROJECT_SOURCE_DIR}/benchmarks/gpu/floor.cpp)
target_link_libraries(emulated_floor PRIVATE drover_cuda_emulator)
drover_emulated_test(emulated_floor $<TARGET_FILE:emulated_floor> 2 fp32 5 7 6 3)

drover_test_program(emulator_tests teeth_test.cpp ${PROJECT_SOURCE_DIR}/core/cuda/operation.cpp)
target_link_libraries(emulator_tests PRIVATE drover_cuda_emulator)
add_dependencies(emulator_tests drover_cuda_emulated)
drover_emulated_test(emulator_teeth $<TARGET_FILE:emulator_tests> --test-suite=teeth)

# Its tests start the emulator afresh in child processes, so their parent must not start it.
target_sources(emulator_tests PRIVATE settings_test.cpp)
drover_emulated_test(emulator_settings
  env -u DROVER_TEST_DEVICE $<TARGET_FILE:emulator_tests> --test-suite=settings)

if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_sources(drover_cuda_emulator PRIVATE
    emulator/board.cpp emulator/communicator.cpp emulator/nccl.cpp)
  target_sources(emulator_tests PRIVATE nccl_test.cpp)
  set(three_ranks ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:emulator_tests>)
  drover_emulated_test(emulated_nccl ${three_ranks} --test-suite=nccl)
  foreach(fault nccl_init nccl_error:3 nccl_stall:3)
    string(REGEX REPLACE ":.*" "" suite ${fault})
    drover_emulated_test(emulated_${suite}
      env EMULATED_FAULT=${fault} ${three_ranks} --test-suite=${suite})
  endforeach()
endif()
