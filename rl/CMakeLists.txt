drover_library(rl
  actor_learner/actor.cpp
  actor_learner/batch.cpp
  actor_learner/credits.cpp
  actor_learner/learner.cpp
  actor_learner/objective.cpp
  algorithms/algorithms.cpp
  envs/environments.cpp
  envs/gym.cpp
  envs/movie.cpp
  envs/shrinker.cpp
  envs/spaces.cpp
  policy/env_runner.cpp
  policy/policy.cpp)
target_link_libraries(drover_rl
  PUBLIC drover_workers
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB)

# The program carries Gymnasium's host as a string, so that it works wherever it is copied.
file(READ envs/gym_host.py gym_host)
file(CONFIGURE OUTPUT gym_host.inc CONTENT "R\"python(@gym_host@)python\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS envs/gym_host.py)
target_include_directories(drover_rl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
