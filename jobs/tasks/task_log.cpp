#include "drover/jobs/tasks/task_log.h"

#include <algorithm>
#include <cmath>

namespace drover::tasks {

std::uint32_t TaskLog::number_of(std::string_view function) {
  constexpr std::size_t kMostNames = 1000;
  if (const auto found = numbers_.find(function); found != numbers_.end()) return found->second;
  if (names_.size() == kMostNames && function != "others") return number_of("others");
  if (names_.size() > kMostNames) return kMostNames;
  names_.emplace_back(function);
  recent_seconds_.push_back(kNever);
  return numbers_[names_.back()] = names_.size() - 1;
}

bool TaskLog::is_brief(std::uint32_t function) const {
  constexpr Seconds kBrief = 3e-4;
  return recent_seconds_[function] < kBrief;
}

/// Returns whether it took a span of its own.
bool TaskLog::add(std::vector<Span>& spans, const Span& span) const {
  if (spans.empty() || span.start > spans.back().end + resolution_ ||
      span.end - span.start > 100 * resolution_) {
    spans.push_back(span);
    return true;
  }
  Span& last = spans.back();
  last = {std::min(last.start, span.start), span.end, last.busy + span.busy,
          last.tasks + span.tasks};
  return false;
}

void TaskLog::note(std::uint32_t function, const Process& process, Seconds end, Seconds duration) {
  constexpr std::size_t kMostSpans = 10'000;
  Seconds& recent = recent_seconds_[function];
  recent = std::isinf(recent) ? duration : std::lerp(recent, duration, 0.25);
  if (add(lanes_[{process.host, process.slot, function}], {end - duration, end, duration, 1}))
    ++spans_;
  while (spans_ > kMostSpans + lanes_.size()) coarsen();
}

void TaskLog::coarsen() {
  resolution_ *= 2;
  spans_ = 0;
  for (auto& [lane, spans] : lanes_) {
    for (const Span& span : std::exchange(spans, {})) add(spans, span);
    spans_ += spans.size();
  }
}

MetricsTable TaskLog::table() const {
  using namespace columns;
  MetricsTable table("tasks",
                     {{"host", "", kInteger, Merge::last},
                      {"process", "", kInteger, Merge::last},
                      {"function", "", kInteger, Merge::last},
                      {"start", "s", kReal, Merge::last},
                      {"seconds", "s", kReal, Merge::last},
                      {"busy_seconds", "s", kReal, Merge::sum},
                      {"tasks", "", kInteger, Merge::sum}},
                     spans_ + 1);
  for (const auto& [lane, spans] : lanes_) {
    const auto [host, slot, function] = lane;
    for (const Span& span : spans) {
      table.append({{"host", host},
                    {"process", slot},
                    {"function", function},
                    {"start", span.start},
                    {"seconds", span.end},
                    {"busy_seconds", span.busy},
                    {"tasks", static_cast<double>(span.tasks)}});
    }
  }
  return table;
}

}  // namespace drover::tasks
