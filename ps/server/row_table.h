#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "drover/core/pages.h"
#include "drover/ps/net/keys.h"

namespace drover {

/// A hash table from keys to rows of floats, which lie in its slots. A row's first float must not
/// be 0, which marks a free slot.
///
/// It is cut into segments that each grow by a little at a time, so that once it is large it is
/// always between 61% and 80% full, and growing never needs twice its memory.
///
/// A snapshot copies nothing at first. It marks the rows, and one that is about to change before it
/// has been read is set aside.
class RowTable {
 public:
  enum class Snapshot : std::uint8_t {
    alone,
    base,     ///< Like that, and the table counts the rows that change from now on.
    changes,  ///< Only those.
  };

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

  void clear();

  /// Visits the rows from `cursor`, which starts at 0, and moves it on. Returns how many there
  /// were, which is 0 only at the end.
  std::size_t scan(std::uint64_t& cursor, std::span<Key> keys, std::span<float*> rows) const;

  /// Since the last base. It is all of them if there is none, or if rows were removed.
  std::size_t changed_rows() const { return has_base_ ? changed_ : rows(); }
  /// Returns how many rows it has. The one before must have been read to its end.
  std::size_t take_snapshot(Snapshot kind);
  /// Its next rows, as they were, until `keys` is full. Returns how many there were.
  std::size_t read_snapshot(std::span<Key> keys, std::span<float> rows);

 private:
  static constexpr std::size_t kSegments = 8;
  static constexpr std::size_t kSlotsInMarks = 64;

  /// A bit for each of some slots.
  struct Marks {
    std::uint64_t changed = 0;
    std::uint64_t unread = 0;  // It belongs to the snapshot, unless it is free.
  };

  struct Segment {
    Pages memory;
    std::size_t capacity = 0;
    std::size_t rows = 0;
    std::uint64_t salt = 1;
    std::vector<Marks> marks;    // Empty unless there is a base or a snapshot.
    std::size_t marks_read = 0;  // Those before this have nothing unread.
  };

  Segment make_segment(std::size_t capacity) const;
  float* slot_at(const Segment& segment, std::size_t index) const;
  static std::size_t home_of(const Segment& segment, std::uint64_t hash);
  /// The key's slot, or the free one where it belongs, from its home on.
  float* probe(const Segment& segment, Key key, float* slot) const;
  /// Gives a segment that many slots.
  void rebuild(Segment& segment, std::size_t capacity);
  void make_room(Segment& segment, std::size_t more);
  template <class Visit>
  void for_each_slot(std::span<const Key> keys, bool marks_too, const Visit& visit) const;
  std::pair<Marks&, std::uint64_t> mark_of(Segment& segment, const float* slot) const;
  void note_change(Segment& segment, const float* slot);
  void set_aside(std::size_t most);
  void forget_marks();

  std::size_t slot_floats_;  // The key, and then the row.
  double soft_limit_;
  std::array<Segment, kSegments> segments_;
  std::size_t bytes_ = 0;
  bool cramped_ = false;

  bool has_base_ = false;
  std::size_t changed_ = 0;
  std::size_t unread_ = 0;    // The snapshot's rows that are still in their slots,
  std::vector<float> aside_;  // and copies of the slots of the others.
};

}  // namespace drover
