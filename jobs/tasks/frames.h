// The frames between the scheduler and a Python process: a length in four bytes, an Op, and its
// fields. python/drover/tasks/frames.py is the other end, and lists the fields.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/error.h"
#include "drover/core/immovable.h"
#include "drover/jobs/tasks/protocol.h"

namespace drover::tasks {

inline constexpr std::uint32_t kFramesVersion = 1;

enum class Op : std::uint8_t {
  // From a process.
  hello,
  submit,
  put,
  done,
  allocate,
  watch,
  hold,
  release,
  blocked,
  give_back,
  kill,
  pace,
  report,
  // To one.
  welcome,
  run,
  value,
  answer,
};

/// Takes a frame's fields in turn.
class FrameReader {
 public:
  explicit FrameReader(std::string_view frame) : rest_(frame) {}

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  /// These two follow their count.
  std::string_view text() { return bytes(take<std::uint32_t>()); }
  std::vector<Id> ids() {
    const std::string_view all = bytes(take<std::uint32_t>() * sizeof(Id));
    std::vector<Id> found(all.size() / sizeof(Id));
    all.copy(reinterpret_cast<char*>(found.data()), all.size());
    return found;
  }
  std::string_view rest() const { return rest_; }

  static Error malformed() {
    return Error("a process wrote to descriptor 3, which is Drover's link to it; use another");
  }

 private:
  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw malformed();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

/// Appends a frame to `out`. It is complete once this object has gone.
class FrameWriter : Immovable {
 public:
  FrameWriter(std::string& out, Op op) : out_(out), start_(out.size()) {
    put(std::uint32_t{0}).put(op);
  }
  ~FrameWriter() {
    const auto length = static_cast<std::uint32_t>(out_.size() - start_ - sizeof(std::uint32_t));
    std::memcpy(&out_[start_], &length, sizeof length);
  }

  template <class T>
  FrameWriter& put(const T& value) {
    return append({reinterpret_cast<const char*>(&value), sizeof value});
  }
  FrameWriter& append(std::string_view bytes) {
    out_ += bytes;
    return *this;
  }

 private:
  std::string& out_;
  std::size_t start_;
};

}  // namespace drover::tasks
