drover_library(ps
  client.cpp
  mailbox.cpp
  memory_transport.cpp
  message_collective.cpp
  mpi_transport.cpp
  node.cpp
  payload.cpp
  rendezvous.cpp
  server.cpp
  shard.cpp
  shard_keeping.cpp
  transport.cpp)
target_link_libraries(drover_ps PUBLIC drover_optim)
