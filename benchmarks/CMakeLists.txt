# Each is built by the script that runs it.
function(drover_benchmark name source)
  add_executable(${name}_benchmark ${source})
  target_link_libraries(${name}_benchmark PRIVATE ${ARGN})
  set_target_properties(${name}_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

drover_benchmark(calls calls.cpp drover_ps)
drover_benchmark(kernels kernels.cpp drover_simulation)
drover_benchmark(scale simulator/simulator.cpp drover_jobs drover_simulation)
drover_benchmark(selector selectors.cpp drover_workers)
