#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <vector>

namespace drover {

/// Which batches of a run are still to be trained on, and which group holds which. Each is trained
/// on once, whatever crashes, discards and resumes there are.
class BatchQueue {
 public:
  /// All from `next` on are still to do, and so are those in `earlier`.
  struct Position {
    std::int64_t next = 0;
    std::vector<std::int64_t> earlier;
  };

  BatchQueue(int groups, const Position& start)
      : next_(start.next), free_(start.earlier.begin(), start.earlier.end()), held_(groups) {}

  /// The first `count` in [first, end) that are free, and that `suits` accepts.
  std::vector<std::int64_t> claim(int group, std::int64_t first, std::int64_t end,
                                  std::int64_t count,
                                  const std::function<bool(std::int64_t batch)>& suits);
  /// For the first so many that a group holds.
  void finish(int group, std::int64_t count);
  void give_back(int group, std::int64_t count);
  void give_back_all(int group) { give_back(group, std::ssize(held_[group])); }

  /// Counts the free ones before `first` as finished.
  void drop_before(std::int64_t first);

  /// Those in [first, end) that nobody holds.
  std::int64_t free_in(std::int64_t first, std::int64_t end) const;
  std::int64_t finished() const { return next_ - std::ssize(free_) - all_held_; }
  Position position() const;

 private:
  std::int64_t next_;
  std::set<std::int64_t> free_;  // Below that.
  std::vector<std::deque<std::int64_t>> held_;
  std::int64_t all_held_ = 0;
};

}  // namespace drover
