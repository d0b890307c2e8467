#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <utility>

namespace drover {

/// First in, first out. Unlike std::deque, it stops allocating once it has reached its working
/// size.
template <class T>
class Queue {
 public:
  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  T& front() { return items_.front(); }

  T& push(T item) {
    if (items_.full()) items_.set_capacity(2 * items_.capacity() + 4);
    items_.push_back(std::move(item));
    return items_.back();
  }

  T pop() {
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  boost::circular_buffer<T> items_;
};

}  // namespace drover
