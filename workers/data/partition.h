#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace drover {

/// How training rows are divided among their owners: the workers, or logical clients.
struct Partition {
  enum class Kind : std::uint8_t { iid, dirichlet, files };

  Kind kind = Kind::iid;
  double concentration = 1;  ///< Of dirichlet. The smaller, the fewer classes an owner has.
  std::size_t clients = 0;   ///< With 0, the workers are the owners. Client c is on worker c % W.
  std::uint64_t seed = 0;

  bool operator==(const Partition&) const = default;

  /// Whether every worker simply has every Wth row, or block.
  bool plain() const { return kind == Kind::iid && clients == 0; }
};

/// Finds a row's owner from its number and its label alone, so that every worker agrees on it
/// without holding the others' rows.
class Dealer {
 public:
  Dealer(const Partition& partition, std::size_t workers)
      : partition_(partition), owners_(partition.clients > 0 ? partition.clients : workers) {}

  const Partition& partition() const { return partition_; }
  std::size_t owners() const { return owners_; }
  /// Rows from now on are those of this file of a glob.
  void open_file(std::size_t number) { file_ = number; }
  /// Call it for every row, in order.
  std::uint32_t owner_of(std::size_t row, double label);

 private:
  const std::vector<float>& cumulative_shares(double label);

  Partition partition_;
  std::size_t owners_;
  std::size_t file_ = 0;
  std::size_t dealt_ = 0;
  std::map<double, std::vector<float>> shares_;  // By label.
};

}  // namespace drover
