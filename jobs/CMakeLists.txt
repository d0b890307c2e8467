add_library(drover_jobs STATIC)
target_link_libraries(drover_jobs PUBLIC drover_rl PRIVATE Boost::program_options)
drover_export_folder(drover_jobs jobs)

# drover_jobs_folder(<folder> <level> <folders>...) adds a folder's sources to drover_jobs. They can
# include only the folders that are named, and what those can. No arithmetic runs here, so the -O
# level is 2 for code that handles each report or row, and 1 for code that runs once.
function(drover_jobs_folder folder level)
  set(target drover_jobs_${folder})
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(REMOVE_ITEM sources cli/cpu_check.cpp cli/main.cpp)
  add_library(${target} OBJECT ${sources})
  drover_export_folder(${target} jobs/${folder})
  drover_unite(${target} ${sources})
  drover_precompile(${target})
  list(TRANSFORM ARGN PREPEND drover_jobs_)
  target_link_libraries(${target}
    PUBLIC drover_rl ${ARGN} PRIVATE Boost::program_options nlohmann_json::nlohmann_json)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O${level}>)
  target_sources(drover_jobs PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

drover_jobs_folder(runtime 1)
drover_jobs_folder(resources 1 runtime)
drover_jobs_folder(metrics 2 runtime)
drover_jobs_folder(checkpoint 2 metrics)
drover_jobs_folder(lifecycle 1 checkpoint resources)

drover_jobs_folder(train 2 lifecycle)
drover_jobs_folder(rl 1 lifecycle)
drover_jobs_folder(run 2 lifecycle)
drover_jobs_folder(tasks 2 lifecycle)
drover_jobs_folder(sweep 1 lifecycle)
drover_jobs_folder(inference 2 checkpoint resources)
drover_jobs_folder(report 1 checkpoint)
drover_jobs_folder(doctor 1 resources)

drover_jobs_folder(launch 1 lifecycle)
drover_jobs_folder(cli 1 train rl run tasks sweep inference report doctor launch)
target_compile_definitions(drover_jobs_cli PRIVATE
  DROVER_ARCH="${DROVER_ARCH}" DROVER_MPIRUN="mpirun${MPI_EXECUTABLE_SUFFIX}"
  DROVER_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

# The check must itself run on any CPU, so it alone is built without drover_tuning.
add_library(drover_cpu_check OBJECT cli/cpu_check.cpp)

# What a user's program links, as drover::drover.
add_library(drover_api INTERFACE)
add_library(drover::drover ALIAS drover_api)
target_link_libraries(drover_api INTERFACE
  $<BUILD_INTERFACE:$<TARGET_OBJECTS:drover_cpu_check>>
  $<INSTALL_INTERFACE:$<TARGET_OBJECTS:drover::drover_cpu_check>>
  drover_jobs)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cli/drover.h ${PROJECT_BINARY_DIR}/include/drover_jobs/drover/drover.h SYMBOLIC)

add_executable(drover cli/main.cpp)
target_link_libraries(drover PRIVATE drover_jobs drover_cpu_check)
set_target_properties(drover PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
