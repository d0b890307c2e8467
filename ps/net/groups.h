#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace drover {

/// Which workers reduce their gradients together, and so push as one. Most groups have one member.
class Groups {
 public:
  using Members = std::vector<int>;

  /// Every worker from 0 must be in exactly one.
  explicit Groups(std::vector<Members> groups) : groups_(std::move(groups)) {
    for (const Members& members : groups_) seats_.resize(seats_.size() + members.size());
    for (int group = 0; group < size(); ++group) {
      int member = 0;
      for (const int worker : groups_[group]) seats_.at(worker) = {group, member++};
    }
  }

  static Groups alone(int workers) {
    std::vector<Members> groups(workers);
    for (int worker = 0; worker < workers; ++worker) groups[worker] = {worker};
    return Groups(std::move(groups));
  }

  int size() const { return static_cast<int>(groups_.size()); }
  int workers() const { return static_cast<int>(seats_.size()); }
  const Members& operator[](std::size_t group) const { return groups_[group]; }
  auto begin() const { return groups_.begin(); }
  auto end() const { return groups_.end(); }

  int group_of(std::size_t worker) const { return seats_.at(worker).group; }
  /// A worker's place in its group.
  int member_of(std::size_t worker) const { return seats_.at(worker).member; }
  /// A worker's whole group.
  const Members& around(std::size_t worker) const { return groups_[group_of(worker)]; }

 private:
  struct Seat {
    int group;
    int member;
  };

  std::vector<Members> groups_;
  std::vector<Seat> seats_;  // By worker.
};

}  // namespace drover
