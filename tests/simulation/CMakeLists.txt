# A virtual clock and a network in memory, on which tests and benchmarks run whole jobs.
add_library(drover_simulation STATIC memory_transport.cpp virtual_clock.cpp)
target_include_directories(drover_simulation PUBLIC ..)
target_link_libraries(drover_simulation PUBLIC drover_ps)
