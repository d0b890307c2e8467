drover_library(jobs
  archive/dense_archive.cpp
  archive/table_archive.cpp
  briefing.cpp
  cli/agreement.cpp
  cli/allocation.cpp
  cli/command_line.cpp
  cli/commands.cpp
  cli/cpu_needs.cpp
  cli/doctor_flags.cpp
  cli/fine_tuning.cpp
  cli/flags.cpp
  cli/impala_flags.cpp
  cli/launcher.cpp
  cli/manual.cpp
  cli/presets.cpp
  cli/process_control.cpp
  cli/program.cpp
  cli/run_settings.cpp
  cli/selection_flags.cpp
  cli/sweep_flags.cpp
  cli/testing_flags.cpp
  cli/train_conflicts.cpp
  cli/train_flags.cpp
  cli/train_settings.cpp
  cli/viewing.cpp
  console.cpp
  coordinator.cpp
  cores.cpp
  cut.cpp
  dispatch/client_dispatcher.cpp
  dispatch/grant_dispatcher.cpp
  dispatch/ledger.cpp
  dispatch/roster.cpp
  dispatch/turn_dispatcher.cpp
  doctor/doctor.cpp
  doctor/fabric.cpp
  doctor/probes.cpp
  evaluator.cpp
  footprint.cpp
  gpus.cpp
  hardware.cpp
  holding.cpp
  impala/bottleneck.cpp
  impala/cast.cpp
  impala/defaults.cpp
  impala/impala.cpp
  impala/impala_coordinator.cpp
  impala/impala_plan.cpp
  impala/logbook.cpp
  impala/playback.cpp
  impala/rota.cpp
  journal.cpp
  keeper.cpp
  message_peers.cpp
  memory.cpp
  method.cpp
  participation.cpp
  placement.cpp
  plan.cpp
  pretrained.cpp
  run/checkpoint.cpp
  run/event_log.cpp
  run/history.cpp
  run/job_array.cpp
  run/lease.cpp
  run/metric.cpp
  run/out_folder.cpp
  run/replacement.cpp
  run/run_folder.cpp
  run/selection_record.cpp
  run/settings.cpp
  run/state_dict.cpp
  run/summary.cpp
  run/table.cpp
  run/table_file.cpp
  run/tensors.cpp
  run/weights_file.cpp
  server_role.cpp
  starting_point.cpp
  station.cpp
  stragglers.cpp
  survey.cpp
  sweep/director.cpp
  sweep/halving.cpp
  sweep/results.cpp
  sweep/scoreboard.cpp
  sweep/search.cpp
  sweep/sweep.cpp
  switchboard.cpp
  testing/confusion.cpp
  testing/evaluate.cpp
  testing/predict.cpp
  testing/predictions.cpp
  testing/saved_model.cpp
  testing/testers.cpp
  train.cpp
  view/chart.cpp
  view/inspect.cpp
  view/report.cpp
  view/run_record.cpp
  weights_form.cpp
  worker_role.cpp)
target_link_libraries(drover_jobs
  PUBLIC drover_rl
  PRIVATE Boost::program_options $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
drover_precompile(drover_jobs)

set_source_files_properties(cli/manual.cpp PROPERTIES COMPILE_DEFINITIONS
  "DROVER_ARCH=\"${DROVER_ARCH}\";DROVER_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")

set_source_files_properties(cli/launcher.cpp PROPERTIES COMPILE_DEFINITIONS
  "DROVER_MPIRUN=\"mpirun${MPI_EXECUTABLE_SUFFIX}\"")

# The check must itself run on any CPU, so it alone is built without drover_tuning.
add_library(drover_cpu_check OBJECT cli/cpu_check.cpp)

# What a user's program links, as drover::drover.
add_library(drover_api INTERFACE)
add_library(drover::drover ALIAS drover_api)
target_link_libraries(drover_api INTERFACE
  $<BUILD_INTERFACE:$<TARGET_OBJECTS:drover_cpu_check>>
  $<INSTALL_INTERFACE:$<TARGET_OBJECTS:drover::drover_cpu_check>>
  drover_jobs)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/drover.h ${PROJECT_BINARY_DIR}/include/jobs/drover/drover.h SYMBOLIC)

add_executable(drover main.cpp)
target_link_libraries(drover PRIVATE drover_jobs drover_cpu_check)
set_target_properties(drover PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
