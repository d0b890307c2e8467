drover_library(optim
  compression.cpp
  exact_sum.cpp
  local_step_control.cpp
  optimizer.cpp
  own_optimizer.cpp
  row_optimizer.cpp
  schedule.cpp)
target_link_libraries(drover_optim PUBLIC drover_core)
