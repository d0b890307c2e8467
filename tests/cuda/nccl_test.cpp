// The NCCL collective between three real ranks. The suites named after a fault need it injected.
#include <doctest/doctest.h>

#include <optional>

#include "drover/core/mpi.h"

#include "support/arrays.h"
#include "support/mpi_session.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

constexpr int kRanks = 3;
constexpr Seconds kPatient = 60;
constexpr Seconds kImpatient = 2;

mpi::Communicator& world() {
  require_mpi();
  static mpi::Communicator communicator(MPI_COMM_WORLD, kPatient);
  REQUIRE(communicator.size() == kRanks);
  return communicator;
}

/// One rank's GPU, and its place in a group of all ranks.
struct Member {
  explicit Member(Seconds timeout = kPatient, int gpus = kRanks)
      : device(gpu_backend().open(gpu_backend().gpus().at(rank % gpus).uuid, Math::fp32)),
        group(gpu_backend().join(
            *device, {world().broadcast(rank == 0 ? gpu_backend().new_group_id() : ""), rank,
                      kRanks, timeout, stop.get_token()})) {}

  /// Sums the first `count` of some values, `steps` times, and waits for the result.
  void sum(std::size_t count, int steps) const {
    std::vector<float> host(100, 1);
    const Mirror<float> values(*device, host);
    for (int step = 0; step < steps; ++step) {
      group->start_sum(values, {0, count});
      group->finish();
    }
    values.download();
  }

  int rank = world().rank();
  std::stop_source stop;
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> group;
};

/// Small whole numbers, whose sums are exact.
std::vector<float> values_of(int rank, std::size_t size) {
  Random random(rank);
  std::vector<float> values(size);
  for (float& x : values) x = static_cast<float>(random.below(1000));
  return values;
}

/// The error that `action` must throw soon after the deadline at the latest.
template <class Action>
std::string prompt_error(Action action) {
  SystemClock clock;
  std::string error = error_from(action);
  CHECK(clock.now() < kImpatient + 10);
  return error;
}

}  // namespace

TEST_SUITE_BEGIN("nccl");

TEST_CASE("sums of ranges, and gathers of uneven or empty parts") {
  const Member me;
  for (const std::size_t size : {5, 130, 1001, 900'001}) {
    CAPTURE(size);
    std::vector<float> host = values_of(me.rank, size);
    std::vector<float> sums(size);
    std::vector<float> parts(size);
    for (int rank = 0; rank < kRanks; ++rank) {
      const std::vector<float> theirs = values_of(rank, size);
      for (std::size_t i = 0; i < size; ++i) sums[i] += theirs[i];
      const Range part = part_of_member(size, kRanks, rank);
      for (std::size_t i = part.begin; i < part.end; ++i) parts[i] = theirs[i];
    }
    sums[0] = host[0];
    sums[1] = 0;

    const Mirror<float> summed(*me.device, host);
    const Mirror<float> gathered(*me.device, host);
    me.device->zero(summed.on_device().subspan(1, 1));  // The sum must wait for it.
    me.group->start_sum(summed, {size / 3 + 1, size});
    me.group->start_sum(summed, {1, size / 3 + 1});
    me.group->start_sum(summed, {0, 0});
    me.group->start_gather(gathered);
    me.group->finish();
    check_close(to_host(*me.device, summed.on_device()), sums, 0);
    check_close(to_host(*me.device, gathered.on_device()), parts, 0);
  }
}

TEST_CASE("a queued collective runs while its host waits for something else") {
  const Member me;
  std::vector<float> host(300'000, 1);
  const Mirror<float> values(*me.device, host);
  for (int step = 0; step < 2; ++step) {
    me.group->start_sum(values, {0, host.size()});
    me.group->finish();
  }
  if (me.rank == 0) values.download();
  world().all(true);
  values.download();
  CHECK(host == std::vector<float>(host.size(), 9));
}

TEST_CASE("a result that is not waited for is not there") {
  const Member me;
  std::vector<float> host{1};
  const Mirror<float> values(*me.device, host);
  me.group->start_sum(values, {0, 1});
  values.download();
  CHECK(host[0] == 1);
  world().all(true);
}

TEST_CASE("counts must match") {
  const Member me;
  const std::string error = error_from([&] { me.sum(me.rank == 2 ? 9 : 10, 1); });
  CHECK_CONTAINS(error, "NCCL failed: invalid usage");
  CHECK_CONTAINS(error, "a sum of 9 values");
}

TEST_CASE("two ranks cannot share a GPU") {
  CHECK_CONTAINS(error_from([] { Member(kPatient, 2); }),
                 "Duplicate GPU detected : rank 0 and rank 2");
}

TEST_CASE("memory can be freed while a collective waits for a member that has failed") {
  for (const bool pinned : {false, true}) {
    Member me(kImpatient);
    std::vector<float> host(10);
    std::optional<Mirror<float>> values(std::in_place, *me.device, host);
    Device::Memory pin = me.device->pin(std::as_writable_bytes(std::span(host)));
    const DeviceArray<float> other(*me.device, 1);
    if (me.rank != 0) {
      me.group->start_sum(*values, {0, host.size()});
      if (pinned) me.stop.request_stop(), pin.reset();
      values.reset();
      CHECK_CONTAINS(error_from([&] { to_host(*me.device, other.span()); }),
                     pinned ? "the job has failed" : "NCCL has stalled");
    }
    world().all(true);
  }
}

TEST_CASE("the first use of a kernel or of a product keeps the deadline") {
  for (const bool product : {false, true}) {
    const Member me(kImpatient);
    std::vector<float> host(12);
    const Mirror<float> values(*me.device, host);
    const DeviceArray<float> other(*me.device, 9);
    const auto use = [&] {
      const Matrix matrix{values.on_device(), 3, 4};
      product ? me.device->multiply(matrix, matrix.transposed(), {}, other.span())
              : me.device->sum_rows(values.on_device(), other.span().first(4));
      to_host(*me.device, other.span());
    };
    if (me.rank != 0) {
      me.group->start_sum(values, {0, host.size()});
      CHECK_CONTAINS(prompt_error(use), "NCCL has stalled");
    }
    world().all(true);
  }
}

TEST_CASE("a member can give up while the others are busy elsewhere") {
  std::optional<Member> me(std::in_place);
  me->sum(10, 1);
  if (me->rank == 0) me.reset();
  CHECK(world().all(true));
}

TEST_CASE("a lane keeps the deadline when memory could not be pinned") {
  const Member me(kImpatient);
  std::vector<float> host(10);
  const Mirror<float> values(*me.device, host);
  std::vector<std::byte> other(10);
  const Device::Memory pin = me.device->pin(other);
  REQUIRE(me.device->pin(other) == nullptr);
  const auto lane = me.device->lane();
  if (me.rank != 0) {
    me.group->start_sum(values, {0, host.size()});
    me.group->finish();
    lane->follow();
    CHECK_CONTAINS(prompt_error([&] { values.download(*lane, {0, 10}); }), "NCCL has stalled");
  }
  world().all(true);
}

TEST_SUITE_END();

TEST_CASE("a failure to start is reported" * doctest::test_suite("nccl_init")) {
  CHECK_CONTAINS(prompt_error([] { Member{kImpatient}; }), "NCCL failed: unhandled system error");
}

TEST_CASE("an error ends the wait with NCCL's text" * doctest::test_suite("nccl_error")) {
  const Member me;
  me.sum(10, 2);
  CHECK_CONTAINS(prompt_error([&] { me.sum(10, 1000); }),
                 "NCCL failed: remote process exited or there was a network error (NET/");
}

TEST_CASE("a stall ends at the deadline" * doctest::test_suite("nccl_stall")) {
  const Member me(kImpatient);
  me.sum(10, 2);
  CHECK_CONTAINS(prompt_error([&] { me.sum(10, 1000); }), "NCCL has stalled");
}

}  // namespace drover::test
