#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/immovable.h"
#include "drover/core/shared_memory.h"
#include "drover/ps/net/message.h"

namespace drover {

/// Where a rank runs.
struct Location {
  std::string host_name;
  int host = 0;  ///< The lowest rank on the same host.
};

/// Carries messages between ranks: reliably, and in order between any two.
///
/// Bulk data lives in windows, one for each rank. A message whose payload stands for a Slot hands
/// that slot to the receiver, and the sender leaves it alone until the protocol hands it back.
/// Where both ranks map the window, only the slot's address travels. Elsewhere its bytes do, and
/// they land in the slot itself if the receiver owns it. Callers cannot tell the difference.
///
/// `wake` and the const methods are for any thread; the rest belong to one.
class Transport : Immovable {
 public:
  virtual ~Transport() = default;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(locations_.size()); }
  const std::vector<Location>& locations() const { return locations_; }
  /// "rank 3 on node17"
  std::string describe(int rank) const;

  /// Makes this rank's window, zeroed. Collective, and called at most once.
  virtual std::span<std::byte> open_window(std::size_t bytes) = 0;
  /// Call the first before that, and the second then says how a child process can map the window.
  virtual void allow_window_file() {}
  virtual FilePart window_file() const { throw Error("this transport cannot share its window"); }
  bool maps_window_of(int rank) const { return windows_[rank].data() != nullptr; }
  /// The slot that `memory` occupies in this rank's window.
  Slot slot_of(std::span<const std::byte> memory) const;

  /// The slot itself if this rank maps it, else a buffer to stand in for it.
  Payload payload_for(Slot slot) const;
  Payload buffer(std::size_t bytes) const { return {pool_, bytes}; }
  Payload copy_of(std::string_view text) const { return copy_of(std::span(text)); }
  template <class T>
  Payload copy_of(std::span<T> values) const {
    Payload payload = buffer(values.size_bytes());
    std::ranges::copy(std::as_bytes(values), payload.bytes().begin());
    return payload;
  }

  /// Never blocks.
  virtual void send(int to, Message message) = 0;
  /// Never blocks. Transfers advance only inside this call.
  virtual std::optional<Message> receive() = 0;
  /// Sleeps until `receive` is worth calling, or the deadline. Returns at once if `wake` was called
  /// since it last returned.
  virtual void wait(Seconds deadline) = 0;
  virtual void wake() = 0;

  /// Finishes every transfer, and drops what was not received. Collective,
  /// unless a rank was abandoned; then it only gives the last messages a moment to leave.
  virtual void close() = 0;

  /// Stops waiting for transfers with a rank that may be dead. Send it nothing more.
  virtual void abandon(int /*rank*/) { intact_ = false; }
  /// If not, nothing collective can finish, and the process must end without MPI_Finalize.
  bool intact() const { return intact_; }
  /// Kills the abandoned ranks of this host, for a launcher would wait for one that is frozen.
  virtual void end_abandoned() {}

 protected:
  Transport() = default;

  void join(int rank, std::vector<Location> locations);
  void map_window(int rank, std::span<std::byte> window) { windows_[rank] = window; }
  /// Whether `to` can be told where a payload is, instead of being sent it. Mapping is mutual and
  /// transitive, so a window that this rank maps is mapped by every rank whose window it maps.
  bool travels_by_address(const Payload& payload, int to) const;
  /// Where to put bytes that arrive for `slot`, which need not exist.
  Payload landing_place(Slot slot, std::size_t bytes) const;

 private:
  int rank_ = 0;
  bool intact_ = true;
  std::vector<Location> locations_;
  std::vector<std::span<std::byte>> windows_;
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>();
};

}  // namespace drover
