#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "drover/ps/net/payload.h"

namespace drover {

inline constexpr int kCoordinatorRank = 0;

/// Which of a rank's roles a message is for.
enum class Channel : std::uint8_t {
  node,
  rendezvous,
  server,
  client,
  reducer,
  collective,
  worker,
  publisher,
  learner,
  actor,
  window,
  embedding,
  archive,
  parts,
  coordinator
};
inline constexpr std::size_t kChannels = static_cast<std::size_t>(Channel::coordinator) + 1;

/// A message's type. A body is a plain struct that declares its own: `static constexpr Kind kKind`.
struct Kind {
  Channel channel;
  std::uint8_t number;  ///< Unique within the channel.

  bool operator==(const Kind&) const = default;
};

namespace wire {

/// A bool for messages. Any byte is a valid one, so a malformed message cannot make it undefined.
class Boolean {
 public:
  Boolean(bool value = false) : byte_(value ? 1 : 0) {}  // NOLINT(google-explicit-constructor)
  operator bool() const { return byte_ != 0; }           // NOLINT(google-explicit-constructor)

 private:
  std::uint8_t byte_;
};

}  // namespace wire

/// The fixed-size part of a message. Ranks are assumed to share a byte order.
struct Header {
  Kind kind{};
  std::uint16_t body_bytes = 0;
  std::array<std::byte, 124> body{};
};

struct Message {
  Header header;
  Payload payload;
  int source = -1;  ///< Set by the transport.

  template <class Body>
  static Message of(const Body& body, Payload bulk = {}) {
    static_assert(std::is_trivially_copyable_v<Body> && sizeof body <= sizeof(Header::body));
    Message message{{Body::kKind, sizeof body}, std::move(bulk)};
    if constexpr (!std::is_empty_v<Body>)
      std::memcpy(message.header.body.data(), &body, sizeof body);
    return message;
  }

  template <class Body>
  bool is() const {
    return header.kind == Body::kKind;
  }

  /// Throws unless this is a whole Body.
  template <class Body>
  Body as() const {
    if (!is<Body>() || header.body_bytes != sizeof(Body)) throw unexpected();
    Body body;
    std::memcpy(static_cast<void*>(&body), header.body.data(), sizeof body);
    return body;
  }

  Error unexpected() const {
    return Error("rank " + std::to_string(source) + " sent a message that was not expected (" +
                 std::to_string(static_cast<int>(header.kind.channel)) + "." +
                 std::to_string(header.kind.number) +
                 "); check that every rank runs the same drover");
  }
};

}  // namespace drover
