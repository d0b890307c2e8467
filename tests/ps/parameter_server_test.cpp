#include "drover/ps/client/parameter_server.h"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "drover/core/mpi.h"
#include "drover/core/random.h"

#include "support/mpi_session.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

constexpr std::size_t kLong = 1'300'003;  // More pieces than a client has slots.

std::vector<TableSpec> tables() {
  return {TableSpec::dense("long", kLong), TableSpec::dense("adam", 3, "adam", 0.1),
          TableSpec::keyed("rows", 3, "adagrad", 0.5), TableSpec::keyed("ftrl", 1, "ftrl")};
}

/// Runs `client` on the clients, with each layout of the three ranks.
void on_clients(
    const std::function<void(ParameterServer& server, int client, int clients)>& client) {
  require_mpi();
  for (const ServiceOptions options : {ServiceOptions{1},
                                       {2},
                                       {.servers = 2, .shared_memory = false},
                                       {.servers = 1, .shared_memory = false}}) {
    ParameterServer server(MPI_COMM_WORLD, tables(), options);
    if (server.is_server()) continue;  // Its destructor serves.
    int number = 0;
    MPI_Comm_rank(server.clients(), &number);
    client(server, number, 3 - options.servers);
  }
}

}  // namespace

TEST_SUITE_BEGIN("mpi");

TEST_CASE("every client's additions to a dense table arrive") {
  on_clients([](ParameterServer& server, int, int clients) {
    std::vector<float> values(kLong);
    std::iota(values.begin(), values.end(), 0);
    for (int i = 0; i < 2; ++i) server.add("long", values);
    MPI_Barrier(server.clients());
    std::vector<float> sums(kLong);
    server.get("long", sums);
    for (float& value : values) value *= static_cast<float>(2 * clients);
    CHECK(sums == values);
  });
}

TEST_CASE("a sparse table is a map") {
  on_clients([](ParameterServer& server, int client, int) {
    Random random(client);
    std::map<std::uint64_t, std::array<float, 3>> wanted;
    for (const std::size_t count : {0, 1, 7, 150'000}) {
      std::vector<std::uint64_t> keys(count);
      std::vector<float> rows;
      for (std::uint64_t& key : keys) {
        key = ~(2 * random.below(100'000) + client);
        for (float& sum : wanted[key]) sum += rows.emplace_back(random.below(9));
      }
      server.add("rows", keys, rows);
      keys.push_back(12345);  // Never written.
      rows.assign(3 * keys.size(), -1);
      server.get("rows", keys, rows);
      std::vector<float> expected;
      for (const std::uint64_t key : keys)
        expected.insert(expected.end(), wanted[key].begin(), wanted[key].end());
      CHECK(rows == expected);
    }
  });
}

TEST_CASE("updates are the optimizer's") {
  on_clients([](ParameterServer& server, int client, int) {
    if (client > 0) return;
    std::array<float, 3> values{};
    // With a constant gradient, each of Adam's steps is its step size.
    for (int i = 0; i < 4; ++i) server.update("adam", std::array{2.0F, -0.5F, 0.0F});
    server.get("adam", values);
    CHECK(values[0] == doctest::Approx(-0.4));
    CHECK(values[1] == doctest::Approx(0.4));
    CHECK(values[2] == 0);

    const std::array<std::uint64_t, 1> key{7};
    for (const float g : {3.0F, 4.0F}) server.update("rows", key, std::array{g, -g, 0.0F});
    server.get("rows", key, values);
    CHECK(values[0] == doctest::Approx(-0.5 * (1 + 4.0 / 5)));
    CHECK(values[1] == -values[0]);
  });
}

TEST_CASE("saved tables go on, on any servers, as they would have") {
  const Scratch scratch;
  std::string file = scratch.path() / "100%.h5";
  require_mpi();
  file = mpi::Communicator(MPI_COMM_WORLD, 60).broadcast(file);
  std::vector<std::uint64_t> keys(5000);
  std::iota(keys.begin(), keys.end(), 0);
  const auto step = [&](ParameterServer& server) {
    std::vector<float> values(kLong);
    std::iota(values.begin(), values.end(), 1);
    const std::span all(values);
    server.update("long", all);
    server.update("adam", all.first(3));
    server.update("rows", keys, all.first(3 * keys.size()));
    server.update("ftrl", keys, all.first(keys.size()));
    server.get("long", all);
    server.get("adam", all.first(3));
    server.get("rows", keys, all.subspan(3, 3 * keys.size()));
    server.get("ftrl", keys, all.last(keys.size()));
    return values;
  };
  on_clients([&](ParameterServer& server, int client, int) {
    if (client > 0) return;
    CHECK_CONTAINS(error_from([&] { server.load(file + "x"); }), "there is no such file");
    CHECK_CONTAINS(error_from([&] { server.save("/proc/tables.h5"); }), "cannot save to");
    step(server);
    if (!std::filesystem::exists(file)) server.save(file);
    const std::vector<float> second = step(server);
    server.load(file);  // That of the layout before.
    server.save(file);
    CHECK(step(server) == second);
  });
  on_clients([&](ParameterServer& server, int client, int) {
    if (client > 0) return;
    const std::vector parts(std::filesystem::directory_iterator(file + ".parts"), {});
    REQUIRE(parts.size() == 1);
    std::filesystem::resize_file(parts[0], 5000);
    CHECK_CONTAINS(error_from([&] { server.load(file); }), parts[0].path().string());
    std::array<float, 3> values{1};
    server.get("adam", values);
    CHECK(values[0] == 0);
  });
}

TEST_CASE("a wrong call is an error at the caller, and changes nothing") {
  on_clients([](ParameterServer& server, int, int) {
    std::array<float, 3> three{1, 1, 1};
    const std::array<std::uint64_t, 2> keys{1, 2};
    CHECK_CONTAINS(error_from([&] { server.get("adan", three); }),
                   "unknown table \"adan\"; choose long, adam");
    CHECK_CONTAINS(error_from([&] { server.add("long", three); }),
                   "needs 1300003 values, and has 3");
    CHECK_CONTAINS(error_from([&] { server.add("rows", keys, three); }), "needs 6 values");
    CHECK_CONTAINS(error_from([&] { server.add("rows", three); }), "give the keys");
    CHECK_CONTAINS(error_from([&] { server.get("adam", keys, three); }), "has no keys");
    CHECK_CONTAINS(error_from([&] {
                     server.add("ftrl", keys, std::array{1.0F, 1.0F});
                   }),
                   "nothing can be added");
    CHECK_CONTAINS(error_from([&] {
                     server.update("adam", std::array{1.0F, NAN, 1.0F});
                   }),
                   "not finite");
    server.get("adam", three);
    CHECK(three == std::array<float, 3>{});
  });
}

TEST_CASE("a mistake in the tables is every rank's error") {
  require_mpi();
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto refusal = [](const std::vector<TableSpec>& specs, int servers = 1) {
    return error_from([&] { const ParameterServer server(MPI_COMM_WORLD, specs, {servers}); });
  };
  CHECK_CONTAINS(refusal({TableSpec::dense("w", 1 + rank)}), "the ranks differ");
  CHECK_CONTAINS(refusal({TableSpec::keyed("w", 1, "rmsprop")}),
                 "choose sgd, adagrad, adam or ftrl");
  CHECK_CONTAINS(refusal({TableSpec::dense("w", 1), TableSpec::dense("w", 2)}),
                 "registered already");
  CHECK_CONTAINS(refusal(tables(), 3), "at least one client");
}

TEST_SUITE_END();

}  // namespace drover::test
