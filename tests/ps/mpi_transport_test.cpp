// Runs under mpirun, on one host.
#include "drover/ps/net/mpi_transport.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "drover/core/mpi.h"
#include "drover/core/random.h"

#include "support/mpi_session.h"

namespace drover::test {
namespace {

struct Note {
  static constexpr Kind kKind{Channel::worker, 0};
  std::uint64_t number;
  Slot reply;
};

std::byte pattern(std::uint64_t number, std::size_t i) {
  return static_cast<std::byte>(random_bits(number, i / 8) >> (i % 8 * 8));
}

Payload filled(Payload payload, std::uint64_t number) {
  for (std::size_t i = 0; i < payload.bytes().size(); ++i) payload.bytes()[i] = pattern(number, i);
  return payload;
}

bool holds(std::span<const std::byte> bytes, std::uint64_t number) {
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != pattern(number, i)) return false;
  }
  return true;
}

Message next(Transport& transport) {
  while (true) {
    if (std::optional<Message> message = transport.receive()) return std::move(*message);
    transport.wait(kNever);  // So a lost wake-up is a hang.
  }
}

/// Rank 1 lends a slot to rank 0, which answers into another.
void round_trip(const MpiOptions& options, std::size_t bytes) {
  require_mpi();
  SystemClock clock;
  const auto transport = make_mpi_transport(MPI_COMM_WORLD, clock, options);
  const std::span<std::byte> window =
      transport->open_window(transport->rank() == 1 ? 2 * bytes : 0);
  if (transport->rank() == 1) {
    CHECK(transport->maps_window_of(0) == options.shared_memory);
    transport->send(
        0, Message::of(Note{1, transport->slot_of(window.last(bytes))},
                       filled(transport->payload_for(transport->slot_of(window.first(bytes))), 1)));
    CHECK(next(*transport).as<Note>().number == 2);
    CHECK(holds(window.last(bytes), 2));
  } else if (transport->rank() == 0) {
    Message message = next(*transport);
    CHECK(message.payload.bytes().size() == bytes);
    CHECK(holds(message.payload.bytes(), 1));
    message.payload = {};
    transport->send(
        1, Message::of(Note{2}, filled(transport->payload_for(message.as<Note>().reply), 2)));
  }
  transport->close();
}

}  // namespace

TEST_SUITE_BEGIN("mpi");

TEST_CASE("messages of any size arrive whole and in order, through any number of chunks") {
  require_mpi();
  constexpr std::uint64_t kMessages = 60;
  const auto size_of = [](std::uint64_t number) -> std::size_t {
    return number % 3 == 0 ? 5000 * (number % 4) : random_bits(7, number) % 200'000;
  };
  for (const bool shared_memory : {true, false}) {
    SystemClock clock;
    const auto transport = make_mpi_transport(MPI_COMM_WORLD, clock, {shared_memory, 60, 5000});
    for (std::uint64_t number = 0; number < kMessages; ++number) {
      for (int to = 0; to < transport->size(); ++to) {
        transport->send(
            to, Message::of(Note{number}, filled(transport->buffer(size_of(number)), number)));
      }
    }
    std::vector<std::uint64_t> due(transport->size());
    while (std::ranges::min(due) < kMessages) {
      const Message message = next(*transport);
      const std::uint64_t number = message.as<Note>().number;
      CHECK(number == due[message.source]++);
      CHECK(message.payload.bytes().size() == size_of(number));
      CHECK(holds(message.payload.bytes(), number));
    }
    transport->close();
  }
}

TEST_CASE("slots change hands alike through windows and through messages") {
  for (const bool shared_memory : {true, false}) round_trip({shared_memory, 60, 4096}, 100'003);
}

TEST_CASE("closing drains large messages that nobody received") {
  require_mpi();
  SystemClock clock;
  const auto transport = make_mpi_transport(MPI_COMM_WORLD, clock, {.timeout = 60});
  const int to = (transport->rank() + 1) % transport->size();
  for (int i = 0; i < 5; ++i) transport->send(to, Message::of(Note{}, transport->buffer(1 << 20)));
  CHECK_NOTHROW(transport->close());
}

TEST_CASE("a window larger than the host's shared memory is declined by all") {
  require_mpi();
  mpi::Communicator world(MPI_COMM_WORLD, 60);
  CHECK(!mpi::SharedWindow(world, world.rank() == 1 ? std::size_t{1} << 50U : 64).usable());
  world.free();
}

TEST_CASE("a payload over 2 GiB" * doctest::test_suite("large")) {
  round_trip({.shared_memory = false}, (std::size_t{1} << 31U) + 12'345);
}

TEST_SUITE_END();
}  // namespace drover::test
