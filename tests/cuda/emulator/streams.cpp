#include "cuda/emulator/streams.h"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cuda/emulator/driver.h"
#include "cuda/emulator/stats.h"

namespace drover::emulator {
namespace {

/// A real queue is finite too: a host that runs further ahead blocks, and has no deadline.
constexpr std::size_t kQueueDepth = 1024;

struct Event {
  int device = 0;
  Mark recording;
  bool waited = true;
};

struct Handles {
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::vector<std::shared_ptr<Stream>> destroyed;  // Their work still runs.
  std::map<cudaEvent_t, std::unique_ptr<Event>> events;
  std::map<int, Mark> last_collective;  // By device.
  std::set<std::pair<int, std::string>> loaded_kernels;
};

Handles& handles() {
  return immortal<Handles>();
}

Event& find_event(cudaEvent_t handle) {
  const auto found = handles().events.find(handle);
  if (found == handles().events.end()) refuse(cudaErrorInvalidResourceHandle, "no such event");
  return *found->second;
}

/// The first query of unfinished work fails, so that a caller must really poll.
void query(const Mark& mark, bool first) {
  if (!(first ? mark.passed() : mark.advance())) throw Refusal{cudaErrorNotReady};
}

/// CUDA loads a kernel at its first launch, which may wait for whatever is running. Here it waits
/// for the collectives, since those may never end.
void load_kernel(int device, const std::string& name) {
  if (handles().loaded_kernels.emplace(device, name).second)
    Mark(handles().last_collective[device]).await();
}

}  // namespace

bool Mark::passed() const {
  return !stream || stream->done_ >= position;
}

bool Mark::advance() const {
  while (!passed()) {
    if (!has_crashed() && !stream->queue_.front()()) return false;
    stream->queue_.pop_front();
    ++stream->done_;
  }
  return true;
}

void Mark::await() const {
  block_until([&] { return advance(); });
}

void Stream::launch(Node node) {
  if (!node.kernel.empty()) load_kernel(device_, node.kernel);
  if (captured) return captured->push_back(std::move(node));
  ++stats().launches;
  node.enqueue(*this);
}

void Stream::add(Work work) {
  if (captured) refuse(cudaErrorStreamCaptureUnsupported, "only nodes can be captured here");
  queue_.push_back(std::move(work));
  if (queue_.size() > kQueueDepth) Mark{shared_from_this(), done_ + 1}.await();
}

void Stream::add_kernel(Work work) {
  has_kernels_ = true;
  stats().side_stream_copies -= std::exchange(copies_, 0);
  add(std::move(work));
}

void Stream::add_collective(Work work) {
  add(std::move(work));
  handles().last_collective[device_] = end();
}

void Stream::add_copy(Work work) {
  if (!has_kernels_) ++copies_, ++stats().side_stream_copies;
  add(std::move(work));
}

bool Stream::note_wait() {
  if (captured)
    refuse(cudaErrorStreamCaptureUnsupported, "a capturing stream cannot be waited for");
  const std::uint64_t given = end().position;
  if (std::exchange(waited_, given) == given) return false;
  ++stats().host_waits;
  return true;
}

std::shared_ptr<Stream> find_stream(cudaStream_t handle) {
  if (handle == nullptr) refuse(cudaErrorNotSupported, "the null stream is not emulated");
  const auto found = handles().streams.find(handle);
  if (found == handles().streams.end()) refuse(cudaErrorInvalidResourceHandle, "no such stream");
  return found->second;
}

std::shared_ptr<Stream> find_current_stream(cudaStream_t handle) {
  std::shared_ptr<Stream> stream = find_stream(handle);
  if (stream->device() != current_device()) {
    refuse(cudaErrorInvalidResourceHandle, "the stream is not of this thread's current device");
  }
  return stream;
}

void synchronise(int device) {
  std::vector<std::shared_ptr<Stream>> all = handles().destroyed;
  for (const auto& entry : handles().streams) all.push_back(entry.second);
  for (const std::shared_ptr<Stream>& stream : all) {
    if (stream->device() != device || stream->end().passed()) continue;
    stream->note_wait();
    stream->end().await();
  }
  std::erase_if(handles().destroyed, [](const auto& stream) { return stream->end().passed(); });
}

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return runtime_call([&] {
    if (flags != cudaStreamNonBlocking)
      refuse(cudaErrorNotSupported, "only nonblocking streams are emulated");
    const auto stream = std::make_shared<Stream>(current_device());
    *handle = reinterpret_cast<cudaStream_t>(stream.get());
    handles().streams[*handle] = stream;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return runtime_call([&] {
    handles().destroyed.push_back(find_stream(handle));
    handles().streams.erase(handle);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_stream(handle);
    query(stream->end(), stream->note_wait());
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return runtime_call([&] {
    const std::shared_ptr<Stream> stream = find_stream(handle);
    stream->note_wait();
    stream->end().await();
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call([] { synchronise(current_device()); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned) {
  return runtime_call([&] {
    auto event = std::make_unique<Event>(Event{current_device()});
    *handle = reinterpret_cast<cudaEvent_t>(event.get());
    handles().events[*handle] = std::move(event);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return runtime_call([&] {
    find_event(handle);
    handles().events.erase(handle);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
  return runtime_call([&] {
    Event& event = find_event(handle);
    const std::shared_ptr<Stream> stream = find_stream(on);
    if (event.device != stream->device())
      refuse(cudaErrorInvalidResourceHandle, "the event and the stream are of different devices");
    event.recording = stream->end();
    event.waited = false;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return runtime_call([&] {
    Event& event = find_event(handle);
    const bool first = !std::exchange(event.waited, true);
    if (first) ++stats().event_waits;
    query(event.recording, first);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return runtime_call([&] {
    find_stream(stream)->add([seen = find_event(event).recording] { return seen.advance(); });
  });
}
}
// NOLINTEND(readability-*)

}  // namespace drover::emulator
