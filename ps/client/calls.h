#pragma once

#include <cstdint>
#include <optional>

#include "drover/core/range.h"
#include "drover/ps/net/message.h"
#include "drover/ps/net/transport.h"

namespace drover::service {

// What a ParameterServer's clients and servers say to one another. A call goes in pieces, each
// through a slot of the client's window, so that the client fills one while the server empties
// another.

/// Small enough to stay in cache on its way.
inline constexpr std::size_t kPieceFloats = 1 << 16;

enum class Verb : std::uint8_t { get, add, update };

/// The payload is values, for a dense table. For a sparse one it is keys, and then room for their
/// rows.
struct Piece {
  static constexpr Kind kKind{Channel::server, 0};
  Verb verb;
  std::uint32_t table;
  std::uint32_t slot_number;
  std::uint64_t first;  ///< Of a dense table's values, within the server's part.
  Slot answer;          ///< Where a get's values go.
};

struct Done {
  static constexpr Kind kKind{Channel::client, 0};
  std::uint32_t slot_number;
};

/// The payload is a path: of the server's part to write, or of a saved file to read.
struct UseFile {
  static constexpr Kind kKind{Channel::server, 1};
  enum class Action : std::uint8_t { save, verify, load } action;
};

/// The payload is a Saved for each table, after a save. If it failed, it is the reason.
struct FileUsed {
  static constexpr Kind kKind{Channel::client, 1};
  wire::Boolean failed;
};

struct Saved {
  std::uint64_t size;  ///< The server's values of a dense table, or its rows of a sparse one.
  std::int64_t steps;  ///< Of the optimizer.
};

/// From each client as it closes, and from each server once all have.
struct Goodbye {
  static constexpr Kind kKind{Channel::node, 0};
};

/// A server's part of a dense table.
inline Range part_of_table(std::size_t size, int servers, int server) {
  constexpr std::size_t kUnit = 64;
  return even_part(size, servers, server, kUnit);
}

/// The next message, or nothing at the deadline. Waking from a sleep takes longer than a small call
/// does, so it first stays awake for a moment.
std::optional<Message> await_message(Transport& transport, Clock& clock, Seconds patience);

}  // namespace drover::service
