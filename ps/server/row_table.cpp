#include "drover/ps/server/row_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"

namespace drover {
namespace {

constexpr std::size_t kKeyFloats = sizeof(Key) / sizeof(float);
constexpr double kUsualLoad = 0.8;
constexpr double kCrampedLoad = 0.95;
constexpr double kGrowth = 1.3;

Key key_in(const float* slot) {
  Key key = 0;
  std::memcpy(&key, slot, sizeof key);
  return key;
}

bool is_free(const float* slot) {
  return slot[kKeyFloats] == 0;
}

}  // namespace

RowTable::RowTable(std::size_t row_floats, double soft_limit)
    : slot_floats_(kKeyFloats + row_floats), soft_limit_(soft_limit) {
  clear();
}

void RowTable::clear() {
  forget_marks();
  bytes_ = 0;
  for (Segment& segment : segments_) {
    segment = make_segment(2);
    bytes_ += segment.memory.size();
  }
}

std::size_t RowTable::rows() const {
  std::size_t count = 0;
  for (const Segment& segment : segments_) count += segment.rows;
  return count;
}

RowTable::Segment RowTable::make_segment(std::size_t capacity) const {
  if (capacity >> 31U != 0) throw Error("a server's table cannot grow further; add --servers");
  Segment segment{Pages(capacity * slot_floats_ * sizeof(float))};
  segment.capacity = segment.memory.size() / (slot_floats_ * sizeof(float));
  // Each size has an order of its own. Otherwise the rows of a scan, added to a smaller table,
  // would all pile up at its start.
  segment.salt = mix_bits(segment.capacity) | 1U;
  return segment;
}

float* RowTable::slot_at(const Segment& segment, std::size_t index) const {
  return static_cast<float*>(segment.memory.data()) + index * slot_floats_;
}

std::size_t RowTable::home_of(const Segment& segment, std::uint64_t hash) {
  return scale_down((hash * segment.salt) >> 32U, segment.capacity);
}

float* RowTable::probe(const Segment& segment, Key key, float* slot) const {
  const float* end = slot_at(segment, segment.capacity);
  while (key_in(slot) != key && !is_free(slot)) {
    slot += slot_floats_;
    if (slot == end) slot = slot_at(segment, 0);
  }
  return slot;
}

/// Asks for slots well before they are needed, so that many cache misses overlap.
template <class Visit>
void RowTable::for_each_slot(std::span<const Key> keys, bool marks_too, const Visit& visit) const {
  constexpr std::size_t kAhead = 16;
  constexpr std::size_t kLine = 64 / sizeof(float);
  const std::size_t reach =
      std::clamp(2 * slot_floats_, 2 * kLine, 5 * kLine);  // Of a usual probe.
  std::array<std::pair<const Segment*, float*>, kAhead> homes{};
  for (std::size_t i = 0; i < keys.size() + kAhead; ++i) {
    auto& [segment, home] = homes[i % kAhead];
    if (i >= kAhead) visit(i - kAhead, probe(*segment, keys[i - kAhead], home));
    if (i >= keys.size()) continue;
    const std::uint64_t hash = mix_bits(keys[i]);
    segment = &segments_[hash % kSegments];
    const std::size_t index = home_of(*segment, hash);
    home = slot_at(*segment, index);
    if (marks_too) __builtin_prefetch(&segment->marks[index / kSlotsInMarks]);
    for (std::size_t ahead = 0; ahead < reach; ahead += kLine) __builtin_prefetch(home + ahead);
  }
}

void RowTable::find(std::span<const Key> keys, std::span<float*> rows) const {
  for_each_slot(keys, false, [&](std::size_t i, float* slot) {
    rows[i] = is_free(slot) ? nullptr : slot + kKeyFloats;
  });
}

void RowTable::find_or_add(std::span<const Key> keys, std::span<float*> rows,
                           const std::function<void(Key, float*)>& create) {
  // Room for all is made first, so that no row moves once it has been found.
  std::array<std::size_t, kSegments> wanted{};
  for (const Key key : keys) ++wanted[mix_bits(key) % kSegments];
  for (std::size_t i = 0; i < kSegments; ++i) make_room(segments_[i], wanted[i]);

  const bool marked = has_base_ || unread_ > 0;
  for_each_slot(keys, marked, [&](std::size_t i, float* slot) {
    rows[i] = slot + kKeyFloats;
    if (marked) note_change(segments_[mix_bits(keys[i]) % kSegments], slot);
    if (!is_free(slot)) return;
    std::memcpy(slot, &keys[i], sizeof(Key));
    ++segments_[mix_bits(keys[i]) % kSegments].rows;
    create(keys[i], rows[i]);
  });
}

void RowTable::reserve(std::size_t count) {
  const std::size_t each = count / kSegments;
  const auto luck = static_cast<std::size_t>(4 * std::sqrt(each));
  for (Segment& segment : segments_) make_room(segment, each + luck);
}

void RowTable::make_room(Segment& segment, std::size_t more) {
  const auto needed = static_cast<double>(segment.rows + more);
  const auto capacity = static_cast<double>(segment.capacity);
  if (needed <= kUsualLoad * capacity) return;

  const double target = std::max(kGrowth * capacity, needed / kUsualLoad) + 1;
  if (bytes() + target * static_cast<double>(slot_floats_ * sizeof(float)) > soft_limit_) {
    cramped_ = true;
    if (needed <= kCrampedLoad * capacity) return;
  }
  rebuild(segment, static_cast<std::size_t>(target));
}

void RowTable::filter(const std::function<bool(float*)>& keep) {
  forget_marks();
  for (Segment& segment : segments_) {
    const std::size_t before = segment.rows;
    for (std::size_t i = 0; i < segment.capacity; ++i) {
      float* slot = slot_at(segment, i);
      if (is_free(slot) || keep(slot + kKeyFloats)) continue;
      slot[kKeyFloats] = 0;
      --segment.rows;
    }
    const auto enough =
        static_cast<std::size_t>(kGrowth * static_cast<double>(segment.rows) / kUsualLoad) + 2;
    if (segment.rows < before) rebuild(segment, std::min(segment.capacity, enough));
  }
}

void RowTable::rebuild(Segment& segment, std::size_t capacity) {
  Segment fresh = make_segment(capacity);
  fresh.rows = segment.rows;
  if (!segment.marks.empty()) fresh.marks.resize(ceil_div(fresh.capacity, kSlotsInMarks));
  for (std::size_t i = 0; i < segment.capacity; ++i) {
    constexpr std::size_t kAhead = 16;
    if (i + kAhead < segment.capacity)
      __builtin_prefetch(
          slot_at(fresh, home_of(fresh, mix_bits(key_in(slot_at(segment, i + kAhead))))));
    const float* slot = slot_at(segment, i);
    if (is_free(slot)) continue;
    const Key key = key_in(slot);
    float* moved = probe(fresh, key, slot_at(fresh, home_of(fresh, mix_bits(key))));
    std::memcpy(moved, slot, slot_floats_ * sizeof(float));
    if (segment.marks.empty()) continue;
    const auto [was, old_bit] = mark_of(segment, slot);
    const auto [now, bit] = mark_of(fresh, moved);
    if ((was.changed & old_bit) != 0) now.changed |= bit;
    if ((was.unread & old_bit) != 0) now.unread |= bit;
  }
  bytes_ += fresh.memory.size() - segment.memory.size();
  segment = std::move(fresh);
}

std::size_t RowTable::scan(std::uint64_t& cursor, std::span<Key> keys,
                           std::span<float*> rows) const {
  constexpr std::uint64_t kNextSegment = std::uint64_t{1} << 32U;
  std::size_t count = 0;
  while (count < keys.size() && cursor / kNextSegment < kSegments) {
    const Segment& segment = segments_[cursor / kNextSegment];
    if (cursor % kNextSegment >= segment.capacity) {
      cursor = round_up(cursor, kNextSegment);
    } else if (float* slot = slot_at(segment, cursor++ % kNextSegment); !is_free(slot)) {
      keys[count] = key_in(slot);
      rows[count++] = slot + kKeyFloats;
    }
  }
  return count;
}

std::pair<RowTable::Marks&, std::uint64_t> RowTable::mark_of(Segment& segment,
                                                             const float* slot) const {
  const std::size_t index = (slot - slot_at(segment, 0)) / slot_floats_;
  return {segment.marks[index / kSlotsInMarks], std::uint64_t{1} << index % kSlotsInMarks};
}

void RowTable::note_change(Segment& segment, const float* slot) {
  const auto [marks, bit] = mark_of(segment, slot);
  if ((marks.unread & bit) != 0 && !is_free(slot)) {
    aside_.insert(aside_.end(), slot, slot + slot_floats_);
    --unread_;
  }
  changed_ += (marks.changed & bit) == 0 ? 1 : 0;
  marks = {marks.changed | bit, marks.unread & ~bit};
}

std::size_t RowTable::take_snapshot(Snapshot kind) {
  const bool all = kind != Snapshot::changes || !has_base_;
  for (Segment& segment : segments_) {
    segment.marks.resize(ceil_div(segment.capacity, kSlotsInMarks));
    segment.marks_read = 0;
    for (Marks& marks : segment.marks)
      marks = all ? Marks{0, ~std::uint64_t{0}} : Marks{marks.changed, marks.changed};
  }
  aside_.clear();
  has_base_ = kind != Snapshot::alone;
  if (all) changed_ = 0;
  return unread_ = all ? rows() : changed_;
}

/// Until at least `most` rows lie aside, or all do.
void RowTable::set_aside(std::size_t most) {
  for (Segment& segment : segments_) {
    for (; segment.marks_read < segment.marks.size(); ++segment.marks_read) {
      if (unread_ == 0 || aside_.size() >= most * slot_floats_) return;
      const std::size_t first = segment.marks_read * kSlotsInMarks;
      const float* slots = slot_at(segment, first);
      std::uint64_t bits = std::exchange(segment.marks[segment.marks_read].unread, 0);
      if (bits == 0) continue;
      // First, and without a branch, for a third of the slots are free at random.
      std::uint64_t used = 0;
      for (std::size_t i = 0; i < std::min(kSlotsInMarks, segment.capacity - first); ++i)
        used |= static_cast<std::uint64_t>(!is_free(slots + i * slot_floats_)) << i;
      bits &= used;
      unread_ -= std::popcount(bits);
      std::size_t end = aside_.size();
      aside_.resize(end + std::popcount(bits) * slot_floats_);
      for (; bits != 0; bits &= bits - 1) {
        const float* slot = slots + std::countr_zero(bits) * slot_floats_;
        for (std::size_t j = 0; j < slot_floats_; ++j) aside_[end++] = slot[j];
      }
    }
  }
}

/// Before changes that the marks cannot follow.
void RowTable::forget_marks() {
  set_aside(aside_.size() + unread_);
  for (Segment& segment : segments_) segment.marks = std::vector<Marks>();
  has_base_ = false;
}

std::size_t RowTable::read_snapshot(std::span<Key> keys, std::span<float> rows) {
  set_aside(keys.size());
  const std::size_t count = std::min(keys.size(), aside_.size() / slot_floats_);
  const std::size_t left = aside_.size() - count * slot_floats_;
  float* next = rows.data();
  for (std::size_t i = 0; i < count; ++i) {
    const float* slot = &aside_[left + i * slot_floats_];
    keys[i] = key_in(slot);
    for (std::size_t j = kKeyFloats; j < slot_floats_; ++j) *next++ = slot[j];
  }
  aside_.resize(left);
  if (unread_ > 0 || left > 0) return count;
  aside_.shrink_to_fit();
  if (!has_base_) forget_marks();
  return count;
}

}  // namespace drover
