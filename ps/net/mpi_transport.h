#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>

#include "drover/ps/net/transport.h"

namespace drover {

struct MpiOptions {
  bool shared_memory = true;  ///< If false, ranks of one host talk as ranks of different hosts do.
  Seconds timeout = 120;      ///< For opening and closing.
  std::size_t chunk_bytes = std::size_t{1} << 30U;  ///< MPI 3 counts in int.
  bool alone_in_mpi = true;  ///< Nothing else makes blocking calls, so MPI's settings may change.
};

/// Collective over `communicator`, which it leaves untouched. If the transport is destroyed
/// without `close`, MPI may still own its buffers: end the process without calling MPI again,
/// other than MPI_Abort.
std::unique_ptr<Transport> make_mpi_transport(MPI_Comm communicator, Clock& clock,
                                              const MpiOptions& options);

}  // namespace drover
