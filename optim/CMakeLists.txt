drover_library(optim exact_sum.cpp optimizer.cpp schedule.cpp)
target_link_libraries(drover_optim PUBLIC drover_core)
