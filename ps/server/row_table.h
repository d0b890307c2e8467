#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "drover/core/pages.h"
#include "drover/ps/net/keys.h"

namespace drover {

/// A hash table from keys to rows of floats, which lie in its slots. A row's first float must not
/// be 0, which marks a free slot.
///
/// It is cut into segments that each grow by a little at a time, so that once it is large it is
/// always between 61% and 80% full, and growing never needs twice its memory.
class RowTable {
 public:
  /// Near `soft_limit` bytes it fills its slots further instead of growing, for as long as it can.
  explicit RowTable(std::size_t row_floats,
                    double soft_limit = std::numeric_limits<double>::infinity());

  std::size_t rows() const;
  double bytes() const { return static_cast<double>(bytes_); }
  /// Whether the limit has kept it from growing.
  bool cramped() const { return cramped_; }

  /// Grows once, and no further than so many rows need.
  void reserve(std::size_t count);
  /// Each key's row, or null. Rows stay where they are until the next `find_or_add`.
  void find(std::span<const Key> keys, std::span<float*> rows) const;
  /// A new row is zeros until `create` fills it.
  void find_or_add(std::span<const Key> keys, std::span<float*> rows,
                   const std::function<void(Key key, float* row)>& create);

  /// Removes the rows for which `keep`, which may change them, is false; and frees their room.
  void filter(const std::function<bool(float* row)>& keep);

  /// Visits the rows from `cursor`, which starts at 0, and moves it on. Returns how many there
  /// were, which is 0 only at the end.
  std::size_t scan(std::uint64_t& cursor, std::span<Key> keys, std::span<float*> rows) const;

 private:
  static constexpr std::size_t kSegments = 8;

  struct Segment {
    Pages memory;
    std::size_t capacity = 0;
    std::size_t rows = 0;
    std::uint64_t salt = 1;
  };

  Segment make_segment(std::size_t capacity) const;
  float* slot_at(const Segment& segment, std::size_t index) const;
  float* home_of(const Segment& segment, std::uint64_t hash) const;
  /// The key's slot, or the free one where it belongs, from its home on.
  float* probe(const Segment& segment, Key key, float* slot) const;
  /// Gives a segment that many slots.
  void rebuild(Segment& segment, std::size_t capacity);
  void make_room(Segment& segment, std::size_t more);
  template <class Visit>
  void for_each_slot(std::span<const Key> keys, const Visit& visit) const;

  std::size_t slot_floats_;  // The key, and then the row.
  double soft_limit_;
  std::array<Segment, kSegments> segments_;
  std::size_t bytes_ = 0;
  bool cramped_ = false;
};

}  // namespace drover
