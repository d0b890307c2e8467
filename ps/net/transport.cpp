#include "drover/ps/net/transport.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "drover/core/text.h"

namespace drover {

void Transport::join(int rank, std::vector<Location> locations) {
  rank_ = rank;
  locations_ = std::move(locations);
  windows_.resize(locations_.size());
}

std::string Transport::describe(int rank) const {
  return fmt::format("rank {} on {}", rank, printable(locations_.at(rank).host_name));
}

Slot Transport::slot_of(std::span<const std::byte> memory) const {
  const std::span<const std::byte> window = windows_[rank_];
  if (std::less()(memory.data(), window.data()) ||
      std::greater()(memory.data() + memory.size(), window.data() + window.size())) {
    throw Error("memory to push from or pull into must lie in this rank's window");
  }
  return {rank_, static_cast<std::uint64_t>(memory.data() - window.data()), memory.size()};
}

Payload Transport::payload_for(Slot slot) const {
  if (!slot.exists()) return {};
  if (slot.owner >= size()) throw Error("a message named the window of a rank that does not exist");
  const auto owner = static_cast<int>(slot.owner);

  if (!maps_window_of(owner)) return {pool_, slot.bytes, slot};
  const std::span<std::byte> window = windows_[owner];
  if (slot.offset > window.size() || slot.bytes > window.size() - slot.offset) {
    throw Error(fmt::format("a message named memory outside the window of {}", describe(owner)));
  }
  return {window.subspan(slot.offset, slot.bytes), slot};
}

bool Transport::travels_by_address(const Payload& payload, int to) const {
  const Slot& slot = payload.slot();
  return slot.exists() && maps_window_of(static_cast<int>(slot.owner)) && maps_window_of(to);
}

Payload Transport::landing_place(Slot slot, std::size_t bytes) const {
  if (slot.owner != rank_) return buffer(bytes);
  Payload payload = payload_for(slot);
  payload.as<std::byte>(bytes);  // Checks the length.
  return payload;
}

}  // namespace drover
