drover_library(rl
  actor_learner/actor.cpp
  actor_learner/batch.cpp
  actor_learner/credits.cpp
  actor_learner/learner.cpp
  actor_learner/pusher.cpp
  actor_learner/rollout_collector.cpp
  algorithms/a3c/a3c.cpp
  algorithms/algorithms.cpp
  algorithms/appo/appo.cpp
  algorithms/dqn/dqn.cpp
  algorithms/dqn/replay.cpp
  algorithms/es/es.cpp
  algorithms/impala/impala.cpp
  algorithms/ppo/clipped_trainer.cpp
  algorithms/ppo/ppo.cpp
  algorithms/trajectory_trainer.cpp
  envs/environments.cpp
  envs/gym.cpp
  envs/movie.cpp
  envs/shrinker.cpp
  envs/spaces.cpp
  policy/env_runner.cpp
  policy/policy.cpp
  policy/policy_layers.cpp
  policy/policy_network.cpp
  policy/statistics.cpp)
target_link_libraries(drover_rl
  PUBLIC drover_workers
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB)

# The program carries Gymnasium's host as strings, so that it works wherever it is copied.
foreach(module gym_host drover_spaces)
  file(READ envs/${module}.py source)
  file(CONFIGURE OUTPUT ${module}.inc CONTENT "R\"python(@source@)python\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS envs/${module}.py)
endforeach()
target_include_directories(drover_rl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
