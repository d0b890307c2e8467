drover_library(workers
  data/dataset.cpp
  data/idx.cpp
  data/input_file.cpp
  data/libsvm.cpp
  data/problem.cpp
  data/source.cpp
  data/synthetic.cpp
  feeder.cpp
  nn/architecture.cpp
  nn/layers.cpp
  nn/loss.cpp
  nn/model.cpp
  nn/network.cpp
  nn/parameter.cpp
  worker.cpp)
target_link_libraries(drover_workers PUBLIC drover_ps PRIVATE ZLIB::ZLIB)
