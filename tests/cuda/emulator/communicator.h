#pragma once

#include <nccl.h>

#include <atomic>
#include <deque>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "cuda/emulator/board.h"
#include "cuda/emulator/streams.h"

namespace drover::emulator {

/// Keeps the text for ncclGetLastError, and returns `result`.
ncclResult_t warn(ncclResult_t result, const std::string& text);
const std::string& last_warning();

/// One rank's part in a collective on floats.
struct Operation {
  Signature signature;
  const float* from = nullptr;  ///< Null unless this rank sends.
  float* to = nullptr;
  std::shared_ptr<Stream> stream;
};

/// A nonblocking communicator. All but `serve` need the driver's lock.
///
/// As between the GPUs of one machine, a rank is not told that another has left: it just stalls.
/// And ending it, in any way, is collective: that is not over until every rank has begun to.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  Communicator(std::unique_ptr<Board> board, int device)
      : board_(std::move(board)), device_(device) {}

  int device() const { return device_; }
  int rank() const { return board_->rank(); }
  int ranks() const { return board_->ranks(); }

  /// Refuses a new call while the last is in progress, or after a failure.
  ncclResult_t check_ready() const;
  /// Starts one collective, on a new thread as NCCL does. It reaches its stream only when that
  /// thread has run, and `poll` has said so.
  void start(std::vector<Operation> group);
  void finalize() { phase_ = Phase::finalizing; }
  /// Makes progress on the last call, and returns the communicator's state.
  ncclResult_t poll();
  /// Waits for all that was started, and then for the other ranks.
  void destroy();
  /// What has not run ends at once, and leaves garbage. Then it waits for the other ranks.
  void abort();

  /// A real GPU works whatever its host does. So a thread runs this, to run a queued collective as
  /// soon as another rank waits for it.
  void serve(const std::stop_token& stop);

 private:
  enum class Phase : std::uint8_t { joining, ready, starting, finalizing, finalized };

  struct Transfer {
    Operation operation;
    std::uint64_t number = 0;
    Mark previous;
    std::size_t done = 0;
    bool posted = false;
  };

  void enqueue();
  void leave();
  bool run(Transfer& transfer);
  bool run_round(Transfer& transfer);
  bool fail(ncclResult_t result, const std::string& text);

  std::unique_ptr<Board> board_;
  int device_;
  Phase phase_ = Phase::joining;
  bool polled_ = false;
  bool aborted_ = false;
  ncclResult_t error_ = ncclSuccess;
  std::vector<Operation> starting_;
  std::atomic<bool> started_ = false;
  std::jthread starter_;
  std::deque<Mark> queued_;  // The end of each operation that has not finished.
};

}  // namespace drover::emulator
