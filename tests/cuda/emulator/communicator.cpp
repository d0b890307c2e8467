#include "cuda/emulator/communicator.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"
#include "cuda/emulator/stats.h"

namespace drover::emulator {
namespace {

struct Warning {
  std::string text;
};

}  // namespace

ncclResult_t warn(ncclResult_t result, const std::string& text) {
  immortal<Warning>().text = text;
  return result;
}

const std::string& last_warning() {
  return immortal<Warning>().text;
}

ncclResult_t Communicator::check_ready() const {
  if (error_ != ncclSuccess) return error_;
  if (phase_ == Phase::ready) return ncclSuccess;
  return warn(ncclInvalidArgument,
              phase_ == Phase::finalized
                  ? "Attempt to use a finalized communicator"
                  : "Attempt to use communicator before the previous operation returned "
                    "ncclSuccess");
}

void Communicator::start(std::vector<Operation> group) {
  starting_ = std::move(group);
  phase_ = Phase::starting;
  started_ = false;
  starter_ = std::jthread([this] { started_ = true; });
}

ncclResult_t Communicator::poll() {
  if (error_ != ncclSuccess || phase_ == Phase::ready || phase_ == Phase::finalized) return error_;
  if (!std::exchange(polled_, true)) return ncclInProgress;  // So that a caller must really poll.
  if (phase_ == Phase::joining) {
    if (settings().fault == "nccl_init") {
      return error_ = warn(ncclSystemError, "Error while creating shared memory segment");
    }
    if (!board_->all_joined()) return ncclInProgress;
    if (const std::string objection = board_->objection(); !objection.empty())
      return error_ = warn(ncclInvalidUsage, objection);
  }
  if (phase_ == Phase::starting) {
    if (!started_) return ++stats().early_polls, ncclInProgress;
    enqueue();
  }
  if (phase_ == Phase::finalizing) {
    if (!queued_.empty() && !Mark(queued_.back()).advance()) return ncclInProgress;
    board_->leave();
    if (!board_->all_left()) return ncclInProgress;
  }
  phase_ = phase_ == Phase::finalizing ? Phase::finalized : Phase::ready;
  polled_ = false;
  return ncclSuccess;
}

void Communicator::destroy() {
  if (!queued_.empty()) Mark(queued_.back()).await();
  leave();
}

void Communicator::abort() {
  aborted_ = true;
  leave();
}

void Communicator::leave() {
  board_->leave();
  block_until([&] { return board_->all_left(); });
}

void Communicator::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (board_->is_awaited()) {
      const std::lock_guard lock(driver_mutex());
      if (board_->is_awaited() && !has_crashed() && !queued_.empty() &&
          Mark(queued_.front()).advance()) {
        continue;
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void Communicator::enqueue() {
  const std::uint64_t number = ++stats().collectives;
  for (Operation& operation : std::exchange(starting_, {})) {
    const std::shared_ptr<Stream> stream = std::move(operation.stream);
    Transfer transfer{operation, number, queued_.empty() ? Mark() : queued_.back()};
    queued_.push_back({stream, stream->end().position + 1});
    stream->add_collective(
        [self = shared_from_this(), transfer]() mutable { return self->run(transfer); });
  }
}

bool Communicator::run(Transfer& transfer) {
  if (!transfer.previous.advance()) return false;  // It may be on another stream.
  const Operation& operation = transfer.operation;
  if (aborted_) {
    fill(operation.to, 0xff, operation.signature.count * sizeof(float));
  } else {
    if (error_ != ncclSuccess || settings().strikes("nccl_stall", transfer.number)) return false;
    if (settings().strikes("nccl_error", transfer.number))
      return fail(ncclRemoteError, "NET/Emulated : Got completion from peer with error 12");
    do {
      if (!run_round(transfer)) return false;
    } while (transfer.done < operation.signature.count);
  }
  queued_.pop_front();
  return true;
}

bool Communicator::run_round(Transfer& transfer) {
  const Operation& operation = transfer.operation;
  const Signature& mine = operation.signature;
  const std::size_t count = std::min(Board::kRoundSize, mine.count - transfer.done);
  const auto part = [&](const float* whole) {
    if (whole == nullptr) return std::span<float>();
    return std::span(static_cast<float*>(open_storage(whole)) + transfer.done, count);
  };
  if (!std::exchange(transfer.posted, true)) board_->post(mine, part(operation.from));
  if (!board_->all_posted()) return false;
  for (int other = 0; other < ranks(); ++other) {
    const Signature& theirs = board_->post_of(other).signature;
    if (theirs == mine) continue;
    return fail(ncclInvalidUsage, "Mismatched collectives : rank " + std::to_string(rank()) +
                                      " has " + mine.text() + ", and rank " +
                                      std::to_string(other) + " " + theirs.text());
  }
  const std::span<float> result = part(operation.to);
  const bool sums = mine.root == Signature::kSum;
  std::copy_n(board_->post_of(sums ? 0 : mine.root).values.begin(), count, result.begin());
  for (int other = 1; sums && other < ranks(); ++other) {
    const float* values = board_->post_of(other).values.data();
    for (std::size_t i = 0; i < count; ++i) result[i] += values[i];
  }
  transfer.done += count;
  transfer.posted = false;
  return true;
}

bool Communicator::fail(ncclResult_t result, const std::string& text) {
  error_ = warn(result, text);
  return false;
}

}  // namespace drover::emulator
