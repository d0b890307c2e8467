// Runs under mpirun, and counts calls to the allocator on every thread.
#include <dlfcn.h>
#include <doctest/doctest.h>
#include <oneapi/dnnl/dnnl.h>

#include <cstdlib>
#include <sstream>

#include "drover/core/cpu/cpu_device.h"
#include "drover/jobs/rl/rl.h"
#include "drover/jobs/rl/rl_flags.h"
#include "drover/ps/net/mpi_transport.h"
#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"
#include "drover/workers/dense/dense_trainer.h"
#include "drover/workers/dense/server_exchange.h"
#include "drover/workers/worker.h"

#include "support/mpi_session.h"
#include "support/scratch.h"

namespace {
std::atomic<long> allocations = 0;
/// oneDNN lists a primitive's arguments on the heap at each call. That is not Drover's to avoid.
thread_local bool in_onednn = false;

void note_allocation() {
  allocations += in_onednn ? 0 : 1;
}
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) {
  return note_allocation(), __libc_malloc(size);
}
void* calloc(std::size_t count, std::size_t size) {
  return note_allocation(), __libc_calloc(count, size);
}
void* realloc(void* old, std::size_t size) {
  return note_allocation(), __libc_realloc(old, size);
}
void* memalign(std::size_t to, std::size_t size) {
  return note_allocation(), __libc_memalign(to, size);
}
void* aligned_alloc(std::size_t to, std::size_t size) {
  return memalign(to, size);
}

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                                     int nargs, const dnnl_exec_arg_t* args) {
  static const auto real =
      reinterpret_cast<decltype(&dnnl_primitive_execute)>(dlsym(RTLD_NEXT, __func__));
  in_onednn = true;
  const dnnl_status_t status = real(primitive, stream, nargs, args);
  in_onednn = false;
  return status;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace drover::test {
namespace {

constexpr std::int64_t kWarmUp = 50;
constexpr std::int64_t kSteps = 500;

/// Rank 0 serves, and directs rank 1. Returns this process's allocations over the measured steps.
long allocations_in_training(const std::string& data, const std::string& model, bool shared_memory,
                             Sync sync) {
  require_mpi();
  SystemClock clock;
  const auto transport = make_mpi_transport(MPI_COMM_WORLD, clock, {shared_memory});
  Splits splits = load_splits({data}, {}, {});
  const Problem problem =
      pose_problem(Goal::automatic, Profile::of(splits.train, Goal::automatic), "", {}, "");
  const Architecture architecture = design(model, problem, true);
  const Sharding sharding(Model(architecture).size(), {0});
  long counted = 0;

  Node node(*transport, clock, {});
  const auto error = node.conduct([&] {
    const std::size_t floats = ServerExchange::window_floats(sharding);
    const std::span window(
        reinterpret_cast<float*>(node.open_window(floats * sizeof(float)).data()), floats);
    const auto device = make_cpu_device(2);
    std::optional<Server> server;
    std::optional<DenseTrainer> learner;
    std::optional<Worker> worker;
    Mailbox reports(node, Channel::coordinator);
    if (node.rank() == 0) {
      server.emplace(
          node, Server::Options{0, {0}, {sync}, Groups::alone(1), true},
          std::make_unique<DenseStore>(
              node, DenseStore::Options{0, sharding, {{}, {.lr = 0.01}, 1, 1}, Groups::alone(1)}));
    } else {
      std::unique_ptr<Exchange> exchange = std::make_unique<ServerExchange>(
          node, *device, window, Client::Options{0, sharding}, nullptr);
      const BatchSchedule batch_schedule{100, 32, 4};
      learner.emplace(
          node, *device, std::move(splits),
          DenseTrainer::Options{0, problem, architecture, batch_schedule, {batch_schedule}, 1},
          exchange);
      worker.emplace(node, *learner, Worker::Options{0, 0});
    }
    for (const std::int64_t pushes : {kWarmUp, kWarmUp + kSteps}) {
      const long before = allocations;
      node.run({[&] {
        if (worker) return worker->run();
        node.send(1, wire::Grant{pushes});
        while (reports.receive(kNever)->as<wire::Report>().pushes < pushes) {
        }
        node.send(1, wire::Dismiss{});
      }});
      counted = allocations - before;
    }
  });
  CHECK(!error);
  return counted;
}

}  // namespace

TEST_CASE("an actor's step does not allocate") {
  const auto allocations_in = [](const char* environment, const char* updates) {
    require_mpi();
    SystemClock clock;
    const auto transport = make_mpi_transport(MPI_COMM_WORLD, clock, {});
    const Scratch out;
    std::ostringstream log;
    Console console(log, ProgressStyle::none, {});
    const RlConfig config = rl_flags().configure({{"env", environment},
                                                  {"algorithm", "impala"},
                                                  {"model", "mlp:8"},
                                                  {"steps", updates},
                                                  {"out", out.path()}});
    const long before = allocations;
    CHECK(!reinforce(*transport, clock, config, {console}).error);
    return transport->rank() == 1 ? allocations - before : 0;
  };
  allocations_in("cartpole", "1");  // The first job also reads the host's topology.
  // Pools of buffers grow to their working size; 300 more rollouts are 6,000 more steps.
  for (const char* environment : {"cartpole", "pong"}) {
    CHECK(allocations_in(environment, "320") - allocations_in(environment, "20") < 100);
  }
}

TEST_CASE("neither a worker's step nor a server's allocates") {
  constexpr long kToStartThreads = 40;
  constexpr const char* kAllLayers =
      "pad:1,conv:8:3,relu,maxpool:2,basicblock:16,dropout:0.1,dense:128,layernorm,tanh,"
      "dense:128,relu";
  for (const bool shared : {true, false}) {
    CHECK(allocations_in_training("synthetic:images,rows=100,side=12", kAllLayers, shared,
                                  Sync::async) < kToStartThreads);
    CHECK(allocations_in_training("synthetic:sparse,rows=100", "logistic", shared, Sync::bsp) <
          kToStartThreads);
  }
  const long before = allocations;
  CHECK(std::string(1000, 'x').size() + allocations > before + 1000);  // The counter does count.
}

}  // namespace drover::test
