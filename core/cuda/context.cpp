#include "drover/core/cuda/context.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

namespace drover::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;  // What cuBLAS asks for on Hopper.

std::string mebibytes(double bytes) {
  return std::to_string(std::llround(std::ceil(bytes / (1 << 20)))) + " MiB";
}

}  // namespace

Context::Context(int ordinal, std::string name)
    : ordinal_(ordinal),
      name_(std::move(name)),
      drain_(std::make_shared<std::function<void()>>([this] { drain(); })),
      graphs_(*drain_) {
  select();
  stream_ = make_stream();
  workspace_ = allocate(kWorkspaceBytes);
}

void Context::select() const {
  check(cudaSetDevice(ordinal_));
}

void Context::add(const Operation& operation) {
  constexpr std::size_t kMostPending = 4096;  // A step of resnet:110 has about half as many.
  pending_.push_back(operation);
  if (pending_.size() == kMostPending) submit();
}

void Context::submit() {
  if (failure_) throw Error(*failure_);
  select();
  if (pending_.empty()) return;
  submitted_.clear();
  submitted_.swap(pending_);  // The launch may drain, which submits.
  try {
    graphs_.launch(submitted_, stream_.get());
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

cudaStream_t Context::stream() {
  submit();
  return stream_.get();
}

DeviceSpan<std::byte> Context::workspace() const {
  return {static_cast<std::byte*>(workspace_.get()), kWorkspaceBytes};
}

double Context::free_memory() const {
  select();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<double>(free);
}

Device::Memory Context::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  cudaStream_t queue = stream();
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Or the next launch would be blamed for it.
    throw InputError(name_ + " is out of memory: " + mebibytes(static_cast<double>(bytes)) +
                     " more were needed, and " + mebibytes(free_memory()) +
                     " are free; lower --batch, or use a smaller --model");
  }
  check(status);
  Device::Memory memory(address, [ordinal = ordinal_, drain = drain_](void* allocated) {
    if (*drain) (*drain)();
    cudaSetDevice(ordinal);
    cudaFree(allocated);
  });
  check(cudaMemsetAsync(address, 0, bytes, queue));
  wait(queue);  // The first to use it may be another stream.
  return memory;
}

void Context::wait(cudaStream_t queue) {
  poll([&] { return cudaStreamQuery(queue); });
}

void Context::wait(const Event& event) {
  poll([&] { return cudaEventQuery(event.get()); });
}

void Context::drain() noexcept {
  try {
    submit();
    if (watch_) wait(watched_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait throws it again.
  }
}

void Context::quiesce() noexcept {
  drain();
  cudaSetDevice(ordinal_);
  cudaDeviceSynchronize();
}

void Context::set_watch(Watch watch, cudaStream_t watched) {
  watch_ = std::move(watch);
  watched_ = watched;
}

void Context::poll(const std::function<cudaError_t()>& query) {
  constexpr Seconds kSpin = 500e-6;  // Longer than a small model's step.
  submit();
  const auto start = std::chrono::steady_clock::now();
  cudaError_t status = query();
  for (; status == cudaErrorNotReady; status = query()) {
    const std::chrono::duration<Seconds> waited = std::chrono::steady_clock::now() - start;
    if (waited.count() < kSpin) {
      std::this_thread::yield();  // NCCL's threads and the service thread may share this core.
      continue;
    }
    if (watch_) watch_(waited.count());
    std::this_thread::sleep_for(std::min(waited / 16, std::chrono::duration<Seconds>(1e-3)));
  }
  check(status);
  if (watch_) watch_(0);  // An aborted collective ends too, but leaves garbage.
}

}  // namespace drover::cuda
