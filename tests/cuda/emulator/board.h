#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace drover::emulator {

/// What all ranks must agree on for one collective.
struct Signature {
  static constexpr int kSum = -1;

  std::size_t count = 0;
  int root = kSum;  ///< Of a broadcast.

  bool operator==(const Signature&) const = default;
  std::string text() const;
};

/// One rank's view of the shared memory through which a communicator's ranks exchange values, in
/// numbered rounds. Nothing here blocks.
class Board {
 public:
  static constexpr int kMostRanks = 32;
  static constexpr std::size_t kRoundSize = 1 << 18;

  struct Post {
    Signature signature;
    std::array<float, kRoundSize> values;
  };

  /// Returns a board's name. It vanishes with the last process that uses it, however that ends.
  static std::optional<int> create();
  /// Null if there is no such board.
  static std::unique_ptr<Board> join(int name, int rank, int ranks, int gpu);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  bool all_joined() const;
  /// Once all have joined: what NCCL would object to, or "".
  std::string objection() const;

  /// Opens this rank's next round, once it has read all of the last.
  void post(const Signature& signature, std::span<const float> values);
  bool all_posted() const;
  const Post& post_of(int rank) const;
  /// Whether another rank waits for this one's next post. Any thread may ask.
  bool is_awaited() const;

  void leave() { mine().left = true; }
  /// Whether every rank that joined has left, or has died.
  bool all_left() const;

 private:
  struct Seat {
    std::atomic<int> claims;
    std::atomic<int> ranks;  // As this rank counts them; 0 until it has joined.
    int gpu;
    std::atomic<pid_t> process;
    std::atomic<bool> left;
    std::atomic<std::uint64_t> rounds;
    std::array<Post, 2> posts;  // No rank gets more than one round ahead of another.
  };
  struct Detach {
    void operator()(Seat* seats) const;
  };

  Board(Seat* seats, int rank, int ranks) : seats_(seats), rank_(rank), ranks_(ranks) {}
  std::span<Seat> seats() const { return {seats_.get(), static_cast<std::size_t>(ranks_)}; }
  Seat& mine() const { return seats()[rank_]; }

  std::unique_ptr<Seat, Detach> seats_;
  int rank_;
  int ranks_;
};

}  // namespace drover::emulator
