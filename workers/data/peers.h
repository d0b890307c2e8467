#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/immovable.h"

namespace drover {

/// The workers that are loading the same data at the same time, and so can divide the work.
class Peers : Immovable {
 public:
  using Reduction = std::function<std::string(const std::vector<std::string>&)>;

  Peers(std::size_t index, std::size_t count) : index_(index), count_(count) {}
  virtual ~Peers() = default;

  std::size_t index() const { return index_; }
  std::size_t count() const { return count_; }

  /// Does not wait. Messages between two workers keep their order.
  virtual void send(std::size_t worker, std::string_view bytes) = 0;
  /// Waits, and throws if the job fails meanwhile.
  virtual std::string receive(std::size_t worker) = 0;

  // Every worker makes these calls, in the same order.

  /// What worker 0 makes of all the workers' bytes.
  std::string all_reduce(std::string mine, const Reduction& reduce);
  double least(double mine);
  double sum(double mine);

 private:
  std::size_t index_;
  std::size_t count_;
};

}  // namespace drover
