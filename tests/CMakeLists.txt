find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_library(drover_test_support STATIC support/main.cpp support/vectors.cpp)
target_include_directories(drover_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(drover_test_support
  PRIVATE DROVER_DEFAULT_VECTORS="${CMAKE_CURRENT_SOURCE_DIR}/vectors")
target_link_libraries(drover_test_support
  PUBLIC drover_jobs drover_simulation doctest::doctest nlohmann_json::nlohmann_json)

function(drover_test_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${name} PRIVATE drover_test_support)
  target_compile_options(${name} PRIVATE -fPIC) # As the precompiled header has.
  drover_precompile(${name})
endfunction()

# drover_test(<name> <labels> <command>...) runs a command where MPI may start any number of ranks.
function(drover_test name labels)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with_mpi.sh ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 900
    ENVIRONMENT "DROVER=$<TARGET_FILE:drover>;MPIEXEC=${MPIEXEC_EXECUTABLE};PYTHONDONTWRITEBYTECODE=1")
endfunction()

drover_test_program(unit_tests
  core/clock_test.cpp
  core/device_test.cpp
  core/hdf5_test.cpp
  core/machine_test.cpp
  core/text_test.cpp
  jobs/batch_queue_test.cpp
  jobs/cores_test.cpp
  jobs/extent_allocator_test.cpp
  jobs/fabric_test.cpp
  jobs/gpus_test.cpp
  jobs/step_budget_test.cpp
  jobs/tensor_block_test.cpp
  jobs/memory_test.cpp
  jobs/placement_test.cpp
  jobs/simulated_rl_test.cpp
  jobs/simulated_job_test.cpp
  jobs/simulated_loss_test.cpp
  jobs/metrics_table_test.cpp
  optim/compression_test.cpp
  optim/local_step_control_test.cpp
  optim/optimizer_test.cpp
  optim/rules_test.cpp
  optim/schedule_test.cpp
  ps/loss_test.cpp
  ps/message_collective_test.cpp
  ps/node_test.cpp
  ps/row_table_test.cpp
  ps/server_test.cpp
  rl/environments_test.cpp
  rl/rollout_test.cpp
  rl/vtrace_test.cpp
  workers/assigner_test.cpp
  workers/conformance_test.cpp
  workers/data_test.cpp
  workers/loading_test.cpp
  workers/network_test.cpp
  workers/partition_test.cpp
  workers/short_number_test.cpp
  workers/select/oort_test.cpp
  workers/select/reference_test.cpp
  workers/select/selector_test.cpp
  workers/select/testing_selector_test.cpp)
foreach(suite core device optim ps workers rl gym jobs faults vectors threads)
  drover_test(${suite} ${suite} $<TARGET_FILE:unit_tests> --test-suite=${suite})
endforeach()

drover_test_program(mpi_tests ps/mpi_transport_test.cpp ps/parameter_server_test.cpp)
drover_test(mpi_transport mpi ${MPIEXEC_EXECUTABLE} -n 3 $<TARGET_FILE:mpi_tests> --test-suite=mpi)
drover_test(mpi_large_transfer "mpi;full;unsanitized"
            ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:mpi_tests> --test-suite=large)

if(NOT DROVER_SANITIZE) # It replaces malloc, as the sanitizers do.
  drover_test_program(allocation_tests workers/allocation_test.cpp)
  drover_test(allocation mpi ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:allocation_tests>)
endif()

# drover_program_test(<name> <labels> [<wrapper>]) runs program/test_<name>.py against the real program.
function(drover_program_test name labels)
  drover_test(program_${name} "program;${labels}" ${ARGN} ${Python3_EXECUTABLE} -m pytest -q -rs
              -p no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/program/test_${name}.py)
endfunction()

drover_program_test(algorithms "")
drover_program_test(arrays "")
drover_program_test(bad_input "")
drover_program_test(checkpoints unsanitized)
drover_program_test(cluster unsanitized)
drover_program_test(defaults "")
drover_program_test(doctor "")
drover_program_test(embeddings torch)
drover_program_test(failures unsanitized)
drover_program_test(files "")
drover_program_test(fine_tuning "")
drover_program_test(flags "")
drover_program_test(formats "")
drover_program_test(groups "")
drover_program_test(guesses "")
drover_program_test(holdout "")
drover_program_test(hosts unsanitized)
drover_program_test(gymnasium "")
drover_program_test(impala "")
drover_program_test(job_arrays "")
drover_program_test(kills unsanitized)
drover_program_test(kmeans "")
drover_program_test(launch "")
drover_program_test(large_models "")
drover_program_test(manual unsanitized)
drover_program_test(map_reduce unsanitized)
drover_program_test(metric "")
drover_program_test(normalisation torch)
drover_program_test(package "torch;unsanitized")
drover_program_test(parts torch)
drover_program_test(predict "")
drover_program_test(reader_versions "")
drover_program_test(reading "")
drover_program_test(recommenders torch)
drover_program_test(replacing unsanitized)
drover_program_test(replicates unsanitized)
drover_program_test(restarts unsanitized)
drover_program_test(resume "")
drover_program_test(rl "")
drover_program_test(rl_updates torch)
drover_program_test(run "torch;unsanitized")
drover_program_test(run_jobs torch)
drover_program_test(scaling "")
drover_program_test(selection "")
drover_program_test(streaming "")
drover_program_test(sweep "")
drover_program_test(tables "")
drover_program_test(targets "")
drover_program_test(task_jobs "torch;unsanitized")
drover_program_test(tasks unsanitized)
drover_program_test(testing "")
drover_program_test(times "")
drover_program_test(training "")
drover_program_test(viewing "")
drover_program_test(library unsanitized)
drover_program_test(limits unsanitized)
drover_program_test(packaging "full;unsanitized")
drover_program_test(setup unsanitized)
drover_program_test(fashion_mnist unsanitized)
drover_program_test(tutorial unsanitized)
drover_program_test(pytorch "torch;unsanitized")
drover_program_test(pytorch_examples "torch;full;unsanitized")

set_tests_properties(program_kills program_packaging program_restarts PROPERTIES TIMEOUT 3600)

# Much of the tests' time goes on waiting, so they run side by side, the longest first. These judge
# ranks by their relative speeds.
set_tests_properties(program_hosts program_impala program_selection PROPERTIES RUN_SERIAL ON)
set_tests_properties(program_failures program_packaging PROPERTIES COST 1000)

add_library(faulty_disk MODULE support/faulty_disk.c)
target_link_libraries(faulty_disk PRIVATE ${CMAKE_DL_LIBS})
set_property(TEST program_checkpoints program_replacing program_replicates
  APPEND PROPERTY ENVIRONMENT FAULTY_DISK=$<TARGET_FILE:faulty_disk>)

drover_program_test(slurm unsanitized ${CMAKE_CURRENT_SOURCE_DIR}/support/slurm.sh)
set_tests_properties(program_slurm PROPERTIES SKIP_RETURN_CODE 77 COST 900)

add_subdirectory(fuzz)

# program_library builds these against the installed package. Here they are only for clang-tidy.
file(GLOB users_programs ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp support/users_program.cpp)
add_library(users_programs OBJECT EXCLUDE_FROM_ALL ${users_programs})
target_link_libraries(users_programs PRIVATE drover_jobs)

if(TARGET drover_cuda_sources)
  add_subdirectory(cuda)
  set_property(TEST program_kmeans program_library program_slurm program_tasks
    APPEND PROPERTY ENVIRONMENT EMULATED_MODULE=$<TARGET_FILE:drover_cuda_emulated>)
endif()
