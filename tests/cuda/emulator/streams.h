#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace drover::emulator {

class Stream;

/// A point in a stream: all the work that it had been given at some moment.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;

  bool passed() const;
  /// Runs the work before the mark and what that waits for, and nothing else. Returns false if it
  /// is held up by another process.
  bool advance() const;
  /// Likewise until it has passed, giving up the driver's lock meanwhile.
  void await() const;
};

/// A kernel, a library's call or a memset, which a graph can hold.
struct Node {
  std::string kernel;  ///< What must be loaded for it, if anything.
  std::function<void(Stream& stream)> enqueue;
};

/// A queue of work that runs as late as it may, so that a missing wait gives a wrong answer.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// Returns false to be called again later.
  using Work = std::function<bool()>;

  explicit Stream(int device) : device_(device) {}

  int device() const { return device_; }
  Mark end() { return {shared_from_this(), done_ + queue_.size()}; }

  /// Enqueues it, or keeps it while the stream is capturing.
  void launch(Node node);
  /// While it is set, the stream takes nothing but nodes.
  std::optional<std::deque<Node>> captured;

  void add(Work work);
  void add_kernel(Work work);
  void add_collective(Work work);
  void add_copy(Work work);
  /// Counts a wait by the host. Returns false if it has waited for all this work before.
  bool note_wait();

 private:
  friend struct Mark;

  int device_;
  std::deque<Work> queue_;
  std::uint64_t done_ = 0;
  std::uint64_t waited_ = 0;
  std::uint64_t copies_ = 0;
  bool has_kernels_ = false;
};

/// Both refuse a handle that is not alive, and the second one of another than the current device.
std::shared_ptr<Stream> find_stream(cudaStream_t handle);
std::shared_ptr<Stream> find_current_stream(cudaStream_t handle);

/// Waits for every stream of a device.
void synchronise(int device);

}  // namespace drover::emulator
