// The communicator is nonblocking, which is what makes it safe to abort at any point. So any call
// may answer "in progress", and every wait polls for NCCL's errors under a deadline. MPI makes
// progress meanwhile, on the service thread.
//
// Finalizing, destroying and aborting are all collectives among the members on one host.
#include "drover/core/cuda/nccl_collective.h"

#include <nccl.h>

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <future>
#include <optional>
#include <thread>
#include <utility>

namespace drover::cuda {
namespace {

Error nccl_error(ncclResult_t result, ncclComm_t communicator) {
  const std::string detail = ncclGetLastError(communicator);
  return Error(std::string("NCCL failed: ") + ncclGetErrorString(result) +
               (detail.empty() ? "; NCCL_DEBUG=WARN says more" : " (" + detail + ")"));
}

class NcclCollective final : public Collective {
 public:
  NcclCollective(Context& context, NcclMember member)
      : context_(context), member_(std::move(member)) {
    context_.select();
    stream_ = make_stream();
    event_ = make_event();
    for (Event& event : finished_) event = make_event();

    ncclUniqueId id{};
    if (member_.group_id.size() != sizeof id)
      throw Error("the ranks have different versions of NCCL");
    std::memcpy(&id, member_.group_id.data(), sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    settle(ncclCommInitRankConfig(&communicator_, member_.members, id, member_.member, &config));
    context_.set_watch([this](Seconds waited) { keep_watch(waited); }, stream_.get());
  }

  ~NcclCollective() override {
    abort();
    context_.clear_watch();
  }

  void close() override {
    try {
      context_.wait(stream_.get());
      settle(ncclCommFinalize(communicator_));
      ncclCommDestroy(std::exchange(communicator_, nullptr));  // Once finalized, it is local.
      context_.clear_watch();
    } catch (const Error&) {  // The work is done, so this need not fail the job.
      abort();
    }
  }

  void start_sum(const Mirror<float>& values, Range range) override {
    float* address = range.of(values.on_device()).address();
    order(context_.stream(), stream_.get(), event_);
    settle(ncclAllReduce(address, address, range.size(), ncclFloat, ncclSum, communicator_,
                         stream_.get()));
  }

  void start_gather(const Mirror<float>& values) override {
    const Floats whole = values.on_device();
    order(context_.stream(), stream_.get(), event_);
    // Broadcasts, because ncclAllGather needs equal parts.
    ncclResult_t first_failure = ncclGroupStart();
    for (int root = 0; root < member_.members; ++root) {
      const Floats part = part_of_member(whole.size(), member_.members, root).of(whole);
      if (part.empty() || failed(first_failure)) continue;
      first_failure = ncclBroadcast(part.address(), part.address(), part.size(), ncclFloat, root,
                                    communicator_, stream_.get());
    }
    const ncclResult_t ended = ncclGroupEnd();
    settle(failed(first_failure) ? first_failure : ended);
  }

  void finish() override {
    // A host that ran far ahead of a stalled GPU would block inside a launch, with no deadline.
    const Event& event = finished_.at(finishes_++ % finished_.size());
    context_.wait(event);
    order(stream_.get(), context_.stream(), event);
  }

 private:
  static bool failed(ncclResult_t result) {
    return result != ncclSuccess && result != ncclInProgress;
  }

  /// Returns once a call's work is on the stream.
  void settle(ncclResult_t result) {
    if (failure_) throw Error(*failure_);
    if (failed(result)) give_up(nccl_error(result, communicator_));
    const auto start = std::chrono::steady_clock::now();
    while (result == ncclInProgress) {
      const std::chrono::duration<Seconds> waited = std::chrono::steady_clock::now() - start;
      result = keep_watch(waited.count());
      if (result != ncclInProgress) break;
      // NCCL makes each call on a new thread, which may have no core but this one.
      std::this_thread::yield();
      if (waited.count() > 1e-3) std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  ncclResult_t keep_watch(Seconds waited) {
    if (failure_) throw Error(*failure_);
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &state);
    if (failed(asked) || failed(state))
      give_up(nccl_error(failed(asked) ? asked : state, communicator_));
    if (member_.stop.stop_requested()) give_up(Error("the job has failed"));
    if (waited > member_.timeout) {
      give_up(Error("NCCL has stalled for " + std::to_string(std::llround(waited)) + " s on " +
                    context_.name() + " (its state: " + ncclGetErrorString(state) +
                    "); NCCL_DEBUG=INFO says more, and if steps take that long, raise --timeout"));
    }
    return state;
  }

  /// Aborting ends NCCL's kernels. Until then, even freeing memory would wait for them.
  [[noreturn]] void give_up(const Error& error) {
    failure_ = error;
    abort();
    throw Error(error);
  }

  /// The kernels end at once, but the call returns only when the other members have left too, which
  /// a frozen one never does. So it gets a thread, and a moment.
  void abort() {
    if (communicator_ == nullptr) return;
    std::packaged_task<ncclResult_t(ncclComm_t)> call(ncclCommAbort);
    const std::future<ncclResult_t> returned = call.get_future();
    std::thread(std::move(call), std::exchange(communicator_, nullptr)).detach();
    returned.wait_for(std::chrono::seconds(1));
  }

  Context& context_;
  NcclMember member_;
  Stream stream_;
  Event event_;
  std::array<Event, 4> finished_;  // The last few calls of `finish`.
  std::size_t finishes_ = 0;
  ncclComm_t communicator_ = nullptr;
  std::optional<Error> failure_;
};

}  // namespace

std::string nccl_version() {
  int code = 0;
  ncclGetVersion(&code);
  return std::to_string(code / 10'000) + '.' + std::to_string(code / 100 % 100) + '.' +
         std::to_string(code % 100);
}

std::string new_nccl_id() {
  ncclUniqueId id{};
  if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess) {
    throw nccl_error(result, nullptr);
  }
  return {id.internal, sizeof id.internal};
}

std::unique_ptr<Collective> join_nccl(Context& context, const NcclMember& member) {
  return std::make_unique<NcclCollective>(context, member);
}

}  // namespace drover::cuda
