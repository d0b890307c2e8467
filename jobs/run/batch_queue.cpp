#include "drover/jobs/run/batch_queue.h"

#include <algorithm>
#include <iterator>

#include "drover/core/error.h"

namespace drover {

std::vector<std::int64_t> BatchQueue::claim(int group, std::int64_t first, std::int64_t end,
                                            std::int64_t count,
                                            const std::function<bool(std::int64_t)>& suits) {
  std::vector<std::int64_t> claimed;
  for (auto batch = free_.lower_bound(first);
       batch != free_.end() && *batch < end && std::ssize(claimed) < count;) {
    const auto candidate = batch++;
    if (suits(*candidate)) claimed.push_back(free_.extract(candidate).value());
  }
  for (; next_ < end && std::ssize(claimed) < count; ++next_) {
    if (next_ >= first && suits(next_)) {
      claimed.push_back(next_);
    } else {
      free_.insert(free_.end(), next_);
    }
  }
  held_[group].insert(held_[group].end(), claimed.begin(), claimed.end());
  all_held_ += std::ssize(claimed);
  return claimed;
}

void BatchQueue::finish(int group, std::int64_t count) {
  std::deque<std::int64_t>& held = held_[group];
  if (count < 0 || count > std::ssize(held))
    throw Error("a script used batches that it was not given");
  held.erase(held.begin(), held.begin() + count);
  all_held_ -= count;
}

void BatchQueue::give_back(int group, std::int64_t count) {
  const std::deque<std::int64_t>& held = held_[group];
  free_.insert(held.begin(), held.begin() + std::clamp<std::int64_t>(count, 0, std::ssize(held)));
  finish(group, count);
}

void BatchQueue::drop_before(std::int64_t first) {
  free_.erase(free_.begin(), free_.lower_bound(first));
  next_ = std::max(next_, first);
}

std::int64_t BatchQueue::free_in(std::int64_t first, std::int64_t end) const {
  return std::distance(free_.lower_bound(first), free_.lower_bound(end)) +
         std::max<std::int64_t>(0, end - std::max(first, next_));
}

BatchQueue::Position BatchQueue::position() const {
  std::set<std::int64_t> earlier = free_;
  for (const std::deque<std::int64_t>& held : held_) earlier.insert(held.begin(), held.end());
  return {next_, {earlier.begin(), earlier.end()}};
}

}  // namespace drover
