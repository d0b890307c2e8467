cmake_minimum_required(VERSION 3.22)
project(drover_examples LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE) # Your own parts run at every step.
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(drover REQUIRED)

foreach(name own_model own_optimizer own_environment servers_alone)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE drover::drover)
endforeach()
