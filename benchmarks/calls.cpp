#include <fmt/format.h>
#include <mpi.h>

#include <functional>
#include <vector>

#include "drover/ps/client/parameter_server.h"

namespace {

constexpr std::size_t kSmall = 16;
constexpr std::size_t kLarge = 16 << 20;
constexpr int kLargeCalls = 20;

double per_second(int calls, const std::function<void()>& call) {
  for (int i = 0; i < calls / 10; ++i) call();
  const double start = MPI_Wtime();
  for (int i = 0; i < calls; ++i) call();
  return calls / (MPI_Wtime() - start);
}

}  // namespace

/// On two ranks. Prints a client's calls a second, and those of plain MPI with the large message.
int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  using drover::TableSpec;
  drover::ParameterServer tables(
      MPI_COMM_WORLD, {TableSpec::dense("small", kSmall), TableSpec::dense("large", kLarge)});
  std::vector<float> small(kSmall, 1);
  std::vector<float> large(kLarge, 1);
  const bool serves = tables.is_server();
  const double plain = per_second(kLargeCalls, [&] {
    serves ? MPI_Recv(large.data(), kLarge, MPI_FLOAT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
           : MPI_Send(large.data(), kLarge, MPI_FLOAT, 0, 0, MPI_COMM_WORLD);
  });
  if (!serves) {
    fmt::print(
        R"({{"small get": {}, "small add": {}, "large get": {}, "large add": {}, "plain": {}, "bytes": {}}})"
        "\n",
        per_second(100'000, [&] { tables.get("small", small); }),
        per_second(100'000, [&] { tables.add("small", small); }),
        per_second(kLargeCalls, [&] { tables.get("large", large); }),
        per_second(kLargeCalls, [&] { tables.add("large", large); }), plain,
        kLarge * sizeof(float));
  }
  tables.close();
  MPI_Finalize();
}
