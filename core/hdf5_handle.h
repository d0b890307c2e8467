// What the sources behind hdf5.h share. Nothing else calls the HDF5 library.
#pragma once

#include <hdf5.h>

#include <mutex>
#include <string>
#include <utility>

#include "drover/core/error.h"

namespace drover::hdf5 {

/// The library is seldom built to be thread-safe.
[[nodiscard]] inline std::unique_lock<std::recursive_mutex> take_turn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

/// The innermost entry of HDF5's error stack, reduced to the system's words where it quotes them.
std::string last_error();

template <class Status>
Status check(Status status) {
  if (status < 0) throw Error(last_error());
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(check(id)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() {
    const auto turn = take_turn();
    if (id_ >= 0) H5Idec_ref(id_);
  }

  hid_t id() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

}  // namespace drover::hdf5
