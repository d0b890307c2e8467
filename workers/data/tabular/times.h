#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "drover/workers/data/scaling.h"

namespace drover {

/// Seconds since 1970, of 2031-01-31 or 2031/01/31, perhaps with a time as in 13:05:59.5+01:00.
/// Without a zone it is taken as UTC.
std::optional<double> parse_time(std::string_view text);

/// Whether it is a date such as 1/2/2031, whose month could come first or second.
bool is_local_date(std::string_view text);

/// The times in a column's training rows.
struct TimeSpan {
  Moments moments;
  double first = std::numeric_limits<double>::infinity();
  double last = -first;
  bool has_hours = false;

  void add(double time);
  TimeSpan& operator+=(const TimeSpan& other);
  /// The seconds in each of a day, a week and a year that the times could show a cycle of.
  std::vector<double> periods() const;
};

}  // namespace drover
