#pragma once

#include <array>
#include <span>
#include <vector>

#include "drover/ps/client/calls.h"
#include "drover/ps/net/keys.h"

namespace drover::service {

/// Cuts a client's calls into pieces, and sees them through. Each call returns once the servers
/// have done it, and so takes effect before the client's next.
class Caller {
 public:
  static constexpr std::size_t kSlots = 8;
  static constexpr std::size_t kSlotBytes = kPieceFloats * sizeof(float);

  /// A get writes to `out`, and the other verbs read `in`.
  struct Call {
    Verb verb;
    std::uint32_t table;
    std::span<const float> in;
    std::span<float> out;
  };

  /// The servers are the first ranks.
  Caller(Transport& transport, Clock& clock, std::span<std::byte> window, int servers,
         Seconds timeout)
      : transport_(transport),
        clock_(clock),
        window_(window),
        timeout_(timeout),
        routes_(servers) {}

  void dense(const Call& call);
  void sparse(const Call& call, std::span<const Key> keys, std::size_t width);

 private:
  /// A slot that a server has, and where the values that come back in it belong.
  struct Loan {
    int server = -1;
    std::span<const float> answer;
    std::span<float> out;
    std::span<const std::size_t> rows;  ///< Of `out`, for a sparse table.
  };

  std::uint32_t free_slot();
  std::span<std::byte> memory_of(std::uint32_t slot) const {
    return window_.subspan(slot * kSlotBytes, kSlotBytes);
  }
  void lend(Piece piece, std::span<std::byte> request, const Loan& loan);
  void take_back_one();
  void take_back_all();

  Transport& transport_;
  Clock& clock_;
  std::span<std::byte> window_;
  Seconds timeout_;
  std::array<Loan, kSlots> loans_;
  std::vector<std::vector<std::size_t>> routes_;  // By server, the places of its keys in the call.
};

}  // namespace drover::service
