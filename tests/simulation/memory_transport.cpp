#include "simulation/memory_transport.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace drover {

class MemoryNetwork::Port final : public Transport {
 public:
  Port(MemoryNetwork& network, int rank, std::vector<Location> all) : network_(network) {
    join(rank, std::move(all));
  }

  std::span<std::byte> open_window(std::size_t bytes) override {
    {
      const std::lock_guard lock(network_.mutex_);
      window_.resize(bytes + 1);  // Never null, which would read as not mapped.
    }
    network_.clock_.ring(window_opened_);
    const int host = locations()[rank()].host;
    for (int peer = host; peer < size() && locations()[peer].host == host; ++peer) {
      Port& port = *network_.ports_[peer];
      if (!network_.clock_.wait_until(port.window_opened_, network_.clock_.now() + kPatience,
                                      [&] { return port.window_opened_.rings > 0; })) {
        throw Error(describe(peer) + " never opened its window", ErrorKind::lost_rank);
      }
      map_window(peer, port.window_);
    }
    return std::span(window_).first(bytes);
  }

  void send(int to, Message message) override {
    message.source = rank();
    const bool by_address = to == rank() || travels_by_address(message.payload, to);
    const std::size_t bytes = by_address ? 0 : message.payload.bytes().size();
    Port& receiver = *network_.ports_.at(to);
    {
      const std::lock_guard lock(network_.mutex_);
      const Delay& delay = network_.options_.delay;
      Seconds& arrival = last_arrival_[to];
      arrival = std::max(
          arrival, network_.clock_.now() + (delay && to != rank() ? delay(rank(), to, bytes) : 0));
      if (arrival == kNever) return;
      receiver.letters_.emplace(arrival, Letter{std::move(message), by_address});
    }
    receiver.wake();
  }

  std::optional<Message> receive() override {
    std::unique_lock lock(network_.mutex_);
    if (next_arrival() > network_.clock_.now()) return std::nullopt;
    Letter letter = std::move(letters_.extract(letters_.begin()).mapped());
    lock.unlock();
    Payload& payload = letter.message.payload;
    if (!letter.by_address && payload.slot().exists()) {
      // Copying only now exposes a sender that reuses its slot too early.
      Payload landed = landing_place(payload.slot(), payload.bytes().size());
      std::ranges::copy(payload.bytes(), landed.bytes().begin());
      payload = std::move(landed);
    }
    return std::move(letter.message);
  }

  void wait(Seconds deadline) override {
    {
      const std::lock_guard lock(network_.mutex_);
      deadline = std::min(deadline, next_arrival());
    }
    network_.clock_.wait(bell_, rings_seen_, deadline);
    rings_seen_ = bell_.rings;
  }

  void wake() override { network_.clock_.ring(bell_); }

  void close() override {}  // Windows and letters last as long as the network.

 private:
  static constexpr Seconds kPatience = 120;

  struct Letter {
    Message message;
    bool by_address;
  };

  Seconds next_arrival() const { return letters_.empty() ? kNever : letters_.begin()->first; }

  MemoryNetwork& network_;
  std::vector<std::byte> window_;
  Bell window_opened_;
  Bell bell_;
  std::uint32_t rings_seen_ = 0;
  std::multimap<Seconds, Letter> letters_;  // By arrival; equal times keep their order.
  std::map<int, Seconds> last_arrival_;     // By receiver.
};

MemoryNetwork::MemoryNetwork(Clock& clock, Options options)
    : clock_(clock), options_(std::move(options)) {
  std::vector<Location> locations;
  for (int rank = 0; rank < options_.ranks; ++rank) {
    const int host = rank / options_.ranks_per_host;
    locations.push_back({"host" + std::to_string(host), host * options_.ranks_per_host});
  }
  for (int rank = 0; rank < options_.ranks; ++rank) {
    ports_.push_back(std::make_unique<Port>(*this, rank, locations));
  }
}

MemoryNetwork::~MemoryNetwork() = default;

Transport& MemoryNetwork::transport(int rank) {
  return *ports_.at(rank);
}

}  // namespace drover
