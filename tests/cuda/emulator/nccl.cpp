// NCCL's calls, and the checks of their arguments.
#include <nccl.h>

#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "cuda/emulator/communicator.h"
#include "cuda/emulator/driver.h"
#include "cuda/emulator/memory.h"
#include "cuda/emulator/settings.h"

namespace drover::emulator {
namespace {

struct Id {
  static constexpr std::uint32_t kMagic = 0x6e63636c;
  std::uint32_t magic = kMagic;
  int board = 0;
};

struct Member {
  std::shared_ptr<Communicator> communicator;
  std::jthread server;
};

using Members = std::map<ncclComm_t, Member>;

/// The calls of this thread since its outermost ncclGroupStart.
struct Group {
  int depth = 0;
  ncclResult_t failure = ncclSuccess;
  ncclComm_t handle = nullptr;
  std::vector<Operation> operations;
};

thread_local Group group;

ncclResult_t with(ncclComm_t handle, const std::function<ncclResult_t(Communicator&)>& body) {
  const std::lock_guard lock(driver_mutex());
  const auto found = immortal<Members>().find(handle);
  if (found == immortal<Members>().end())
    return warn(ncclInvalidArgument, "The communicator is null or was destroyed");
  try {
    return body(*found->second.communicator);
  } catch (const Refusal& refusal) {
    return warn(ncclUnhandledCudaError, cudaGetErrorString(refusal.code));
  }
}

ncclResult_t release(ncclComm_t handle, void (Communicator::*end)()) {
  if (handle == nullptr) return ncclSuccess;
  Member member;  // Its thread is joined once the lock is free.
  return with(handle, [&](Communicator& communicator) {
    (communicator.*end)();
    member = std::move(immortal<Members>().extract(handle).mapped());
    return ncclSuccess;
  });
}

/// A call outside any group is a group of its own.
ncclResult_t issue(ncclComm_t handle, const Signature& signature, const void* from, void* to,
                   bool is_emulated, cudaStream_t stream) {
  ncclGroupStart();
  const ncclResult_t result = with(handle, [&](Communicator& communicator) {
    if (const ncclResult_t state = communicator.check_ready(); state != ncclSuccess) return state;
    if (has_crashed()) throw Refusal{cudaErrorIllegalAddress};
    if (!is_emulated || (group.handle != nullptr && group.handle != handle))
      return warn(ncclInvalidUsage,
                  "Only float sums and broadcasts on one communicator are emulated");
    if (signature.root >= communicator.ranks()) return warn(ncclInvalidArgument, "Invalid root");
    if (signature.count == 0) return ncclSuccess;
    const bool sends = signature.root == Signature::kSum || signature.root == communicator.rank();
    const Operation operation{signature, sends ? static_cast<const float*>(from) : nullptr,
                              static_cast<float*>(to), find_stream(stream)};
    const int device = communicator.device();
    const std::size_t bytes = signature.count * sizeof(float);
    if (operation.stream->device() != device || !is_allocated(device, to, bytes) ||
        (sends && !is_allocated(device, from, bytes))) {
      return warn(ncclInvalidArgument,
                  "A buffer or the stream is not on the communicator's device");
    }
    group.handle = handle;
    group.operations.push_back(operation);
    return ncclSuccess;
  });
  if (group.failure == ncclSuccess) group.failure = result;
  const ncclResult_t ended = ncclGroupEnd();
  return result == ncclSuccess ? ended : result;
}

}  // namespace

// NOLINTBEGIN(readability-*, misc-misplaced-const): the names are NVIDIA's.
extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* unique) {
  const std::lock_guard lock(driver_mutex());
  const std::optional<int> board = Board::create();
  if (!board) return warn(ncclSystemError, "Error while creating shared memory segment");
  const Id id{.board = *board};
  *unique = {};
  std::memcpy(unique->internal, &id, sizeof id);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId unique, int rank,
                                    ncclConfig_t* config) {
  const std::lock_guard lock(driver_mutex());
  if (config == nullptr || config->blocking != 0)
    return warn(ncclInvalidUsage, "Only nonblocking communicators are emulated");
  if (rank < 0 || rank >= ranks || ranks > Board::kMostRanks)
    return warn(ncclInvalidArgument, "Invalid rank requested");
  Id id;
  std::memcpy(static_cast<void*>(&id), unique.internal, sizeof id);
  if (id.magic != Id::kMagic)
    return warn(ncclInvalidArgument, "The id is not from ncclGetUniqueId");
  std::unique_ptr<Board> board =
      Board::join(id.board, rank, ranks, settings().visible.at(current_device()));
  if (!board) return warn(ncclRemoteError, "The process that made the id has gone");
  const auto communicator = std::make_shared<Communicator>(std::move(board), current_device());
  *handle = reinterpret_cast<ncclComm_t>(communicator.get());
  immortal<Members>()[*handle] = {
      communicator,
      std::jthread([communicator](const std::stop_token& stop) { communicator->serve(stop); })};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return with(handle, [&](Communicator& communicator) {
    *state = communicator.poll();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return with(handle, [](Communicator& communicator) {
    if (const ncclResult_t state = communicator.check_ready(); state != ncclSuccess) return state;
    communicator.finalize();
    return ncclInProgress;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return release(handle, &Communicator::destroy);
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return release(handle, &Communicator::abort);
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return ncclInvalidUsage;
  if (--group.depth > 0) return ncclSuccess;
  Group ended = std::exchange(group, {});
  if (ended.failure != ncclSuccess || ended.operations.empty()) return ended.failure;
  return with(ended.handle, [&](Communicator& communicator) {
    communicator.start(std::move(ended.operations));
    return ncclInProgress;
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  return issue(handle, {count}, from, to, type == ncclFloat && reduction == ncclSum, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t handle, cudaStream_t stream) {
  return issue(handle, {count, root}, from, to, type == ncclFloat && root >= 0, stream);
}

const char* ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  const std::lock_guard lock(driver_mutex());
  copy = last_warning();
  return copy.c_str();
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError:
      return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInvalidArgument:
      return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage:
      return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
    default:
      return "unknown result code";
  }
}
}
// NOLINTEND(readability-*, misc-misplaced-const)

}  // namespace drover::emulator
