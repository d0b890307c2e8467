// An MPI program of one's own, with one rank as a server:
//   mpirun -n 4 ./servers_alone
#include <drover/drover.h>
#include <mpi.h>

#include <array>
#include <iostream>

/// Each client pulls w towards its own rank, so together they find the mean of their ranks.
void work(drover::ParameterServer& tables) {
  int rank = 0;
  MPI_Comm_rank(tables.clients(), &rank);
  const std::array<std::uint64_t, 1> key{42};
  std::array<float, 1> w{};
  for (int step = 0; step < 1000; ++step) {
    tables.get("w", w);
    tables.update("w", std::array{w[0] - static_cast<float>(rank)});
    tables.add("visits", key, std::array{1.0F});
    MPI_Barrier(tables.clients());
  }

  std::array<float, 1> visits{};
  tables.get("visits", key, visits);
  if (rank == 0) std::cout << "mean " << w[0] << " after " << visits[0] << " steps\n";
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  {
    using drover::TableSpec;
    drover::ParameterServer tables(
        MPI_COMM_WORLD, {TableSpec::dense("w", 1, "sgd", 0.01), TableSpec::keyed("visits", 1)});
    tables.is_server() ? tables.serve() : work(tables);
  }
  MPI_Finalize();
}
