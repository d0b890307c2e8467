#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "drover/ps/net/protocol.h"

#include "simulation/memory_transport.h"

namespace drover::simulator {

/// What moving and serving a message costs. Each rank is a host, and the first are the servers.
struct Costs {
  int servers = 1;
  double link = 0;  ///< Bytes a second that a host can send, and as many that it can receive.
  Seconds latency = 0;
  Seconds per_message = 0;  ///< Of a server's core, to send or receive one,
  Seconds per_byte = 0;     ///< and to apply a gradient and copy out the reply.
  /// The model that is trained stands in for one of this size, unless that is 0.
  double model_bytes = 0;
  double push_bytes = 0;
};

/// The in-memory network, with links and servers that take time.
class Fabric {
 public:
  struct Host {
    Seconds sending_until = 0;
    Seconds receiving_until = 0;
    double briefing_bytes = 0;  ///< Sent between the phases of a job.
    double bytes_received = 0;
  };

  Fabric(Clock& clock, int ranks, const Costs& costs)
      : clock_(clock),
        costs_(costs),
        hosts_(ranks),
        network_(clock, {ranks, 1, [this](int, int, std::size_t) { return next_delay_; }}) {}

  const std::vector<Host>& hosts() const { return hosts_; }

  /// One rank's end of it.
  class Port final : public Transport {
   public:
    Port(Fabric& fabric, int rank) : fabric_(fabric), inner_(fabric.network_.transport(rank)) {
      join(rank, inner_.locations());
    }

    std::span<std::byte> open_window(std::size_t bytes) override {
      const std::span<std::byte> window = inner_.open_window(bytes);
      map_window(rank(), window);
      return window;
    }

    void send(int to, Message message) override {
      if (to != rank()) fabric_.book(rank(), to, fabric_.bytes_of(message));
      if (message.header.kind.channel == Channel::rendezvous)
        fabric_.hosts_[rank()].briefing_bytes += fabric_.bytes_of(message);
      spend(fabric_.costs_.per_message);
      inner_.send(to, std::move(message));
    }

    std::optional<Message> receive() override {
      std::optional<Message> message = inner_.receive();
      if (!message) return message;
      const double applied = message->is<wire::Push>() ? fabric_.bytes_of(*message) : 0;
      spend(fabric_.costs_.per_message + applied * fabric_.costs_.per_byte);
      fabric_.clock_.sleep(owed_ > kWorthAWait ? std::exchange(owed_, 0) : 0);
      return message;
    }

    void wait(Seconds deadline) override { inner_.wait(deadline); }
    void wake() override { inner_.wake(); }
    void close() override { inner_.close(); }

   private:
    static constexpr Seconds kWorthAWait = 2e-5;

    void spend(Seconds time) { owed_ += rank() < fabric_.costs_.servers ? time : 0; }

    Fabric& fabric_;
    Transport& inner_;
    Seconds owed_ = 0;
  };

 private:
  double bytes_of(const Message& message) const {
    constexpr double kArraysSaved = 3;  // Adam's.
    const auto real = static_cast<double>(message.payload.bytes().size());
    if (real == 0 || costs_.model_bytes == 0) return real;
    if (message.is<wire::Push>()) return costs_.push_bytes / costs_.servers;
    const double shard = costs_.model_bytes / costs_.servers;
    if (message.is<wire::Reply>()) return shard;
    return message.is<wire::Load>() || message.is<wire::Saved>() ? kArraysSaved * shard : real;
  }

  /// Payloads queue on the sender's link and on the receiver's. A bare header slips between them.
  void book(int from, int to, double payload) {
    const double bytes = payload + sizeof(Header);
    const Seconds now = clock_.now();
    const auto queue = [&](Seconds& until) {
      return until = std::max(until, now) + bytes / costs_.link;
    };
    const Seconds done =
        std::max(queue(hosts_[from].sending_until), queue(hosts_[to].receiving_until));
    next_delay_ = costs_.latency + (payload > 0 ? done - now : 0);

    hosts_[to].bytes_received += bytes;
  }

  Clock& clock_;
  Costs costs_;
  std::vector<Host> hosts_;
  Seconds next_delay_ = 0;  // Only one thread of a simulation runs at a time.
  MemoryNetwork network_;
};

}  // namespace drover::simulator
