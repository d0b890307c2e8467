#include "drover/workers/data/tabular/times.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <regex>
#include <string>

#include "drover/core/text.h"

namespace drover {
namespace {

constexpr double kDay = 86'400;
constexpr std::size_t kLongestTime = 40;

using Match = std::match_results<std::string_view::const_iterator>;

}  // namespace

std::optional<double> parse_time(std::string_view text) {
  static const std::regex pattern(R"((\d{4})[-/](\d\d?)[-/](\d\d?))"
                                  R"((?:[T ](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)"
                                  R"( ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?)?)");
  Match parts;
  if (text.size() > kLongestTime || !std::regex_match(text.begin(), text.end(), parts, pattern))
    return std::nullopt;
  const auto part = [&](int number) { return parse_real(parts.str(number)).value_or(0); };
  const auto date = std::chrono::year(static_cast<int>(part(1))) / static_cast<int>(part(2)) /
                    static_cast<int>(part(3));
  if (!date.ok() || part(4) > 24 || part(5) > 59 || part(6) >= 61) return std::nullopt;
  const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  const double zone = (parts[7] == "-" ? -60 : 60) * (60 * part(8) + part(9));
  return days * kDay + 3600 * part(4) + 60 * part(5) + part(6) - zone;
}

bool is_local_date(std::string_view text) {
  static const std::regex pattern(R"(\d\d?([-/.])\d\d?\1(\d\d){1,2}( .*)?)");
  return text.size() <= kLongestTime && std::regex_match(text.begin(), text.end(), pattern);
}

void TimeSpan::add(double time) {
  moments.add(time);
  first = std::min(first, time);
  last = std::max(last, time);
  has_hours = has_hours || std::fmod(time - moments.origin, kDay) != 0;
}

TimeSpan& TimeSpan::operator+=(const TimeSpan& other) {
  if (other.moments.count == 0) return *this;
  moments += other.moments;
  first = std::min(first, other.first);
  last = std::max(last, other.last);
  has_hours =
      has_hours || other.has_hours || std::fmod(other.moments.origin - moments.origin, kDay) != 0;
  return *this;
}

// Within less than two periods, a cycle could stand in for the trend, and would then mislead.
std::vector<double> TimeSpan::periods() const {
  std::vector<double> periods{kDay, 7 * kDay, 365.2425 * kDay};
  std::erase_if(periods, [&](double period) {
    return last - first < 2 * period || (period == kDay && !has_hours);
  });
  return periods;
}

}  // namespace drover
