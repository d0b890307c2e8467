drover_library(jobs
  checkpoint/checkpoint.cpp
  checkpoint/checkpoint_manager.cpp
  checkpoint/history.cpp
  checkpoint/job_array.cpp
  checkpoint/lease.cpp
  checkpoint/out_folder.cpp
  checkpoint/pretrained.cpp
  checkpoint/replacement.cpp
  checkpoint/run_folder.cpp
  checkpoint/starting_point.cpp
  checkpoint/state_dict.cpp
  checkpoint/table_file.cpp
  checkpoint/tensors.cpp
  checkpoint/weights_file.cpp
  cli/agreement.cpp
  cli/allocation.cpp
  cli/commands.cpp
  cli/cpu_needs.cpp
  cli/launcher.cpp
  cli/manual.cpp
  cli/process_control.cpp
  cli/program.cpp
  doctor/doctor.cpp
  doctor/doctor_flags.cpp
  doctor/fabric.cpp
  doctor/probes.cpp
  inference/confusion.cpp
  inference/evaluate.cpp
  inference/inference_flags.cpp
  inference/playback.cpp
  inference/predict.cpp
  inference/predictions.cpp
  inference/saved_model.cpp
  inference/testers.cpp
  lifecycle/fine_tuning.cpp
  lifecycle/run_settings.cpp
  metrics/bottleneck.cpp
  metrics/event_log.cpp
  metrics/metric.cpp
  metrics/metrics_table.cpp
  metrics/selection_record.cpp
  metrics/stragglers.cpp
  metrics/summary.cpp
  metrics/sweep_record.cpp
  metrics/sweep_results.cpp
  report/chart.cpp
  report/inspect.cpp
  report/report.cpp
  report/run_record.cpp
  report/viewing.cpp
  resources/cores.cpp
  resources/device_context.cpp
  resources/gpus.cpp
  resources/hardware.cpp
  resources/memory.cpp
  resources/rank_info.cpp
  rl/actor_scheduler.cpp
  rl/defaults.cpp
  rl/impala.cpp
  rl/impala_coordinator.cpp
  rl/impala_flags.cpp
  rl/impala_plan.cpp
  rl/rl_logger.cpp
  rl/rl_placement.cpp
  runtime/command_line.cpp
  runtime/consistent_cut.cpp
  runtime/console.cpp
  runtime/control_rpc.cpp
  runtime/flags.cpp
  runtime/message_peers.cpp
  runtime/participation.cpp
  runtime/placement.cpp
  runtime/selection_flags.cpp
  runtime/settings.cpp
  sweep/asha.cpp
  sweep/search.cpp
  sweep/sweep.cpp
  sweep/sweep_flags.cpp
  sweep/trial_scheduler.cpp
  train/banner.cpp
  train/client_dispatcher.cpp
  train/coordinator.cpp
  train/data_shard.cpp
  train/dense_archive.cpp
  train/evaluator.cpp
  train/footprint.cpp
  train/grant_dispatcher.cpp
  train/hyperparameters.cpp
  train/participant_pool.cpp
  train/plan.cpp
  train/presets.cpp
  train/server_role.cpp
  train/step_budget.cpp
  train/table_archive.cpp
  train/train.cpp
  train/train_conflicts.cpp
  train/train_flags.cpp
  train/train_logger.cpp
  train/train_settings.cpp
  train/turn_dispatcher.cpp
  train/weights_form.cpp
  train/worker_role.cpp)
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

add_executable(drover cli/main.cpp)
target_link_libraries(drover PRIVATE drover_jobs drover_cpu_check)
set_target_properties(drover PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
