#include "drover/jobs/runtime/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {
namespace {

std::optional<Seconds> parse_duration(std::string_view text) {
  if (text.find(':') == std::string_view::npos) return parse_real(text);
  const std::vector<std::string> days_and_time = split(text, '-');
  const std::vector<std::string> fields = split(days_and_time.back(), ':');
  const bool has_days = days_and_time.size() == 2;
  // Slurm reads D-H:MM too, but M:SS without the days; one reading for both would surprise.
  if (days_and_time.size() > 2 || fields.size() > 3 || (has_days && fields.size() != 3)) return {};
  Seconds total = 0;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const double field = parse_real(fields[i]).value_or(-1);
    if (field < 0 || (i > 0 && field >= 60)) return {};
    total = 60 * total + field;
  }
  const std::optional<std::int64_t> days = has_days ? parse_integer(days_and_time[0]) : 0;
  if (!days) return {};
  return 86'400 * static_cast<double>(*days) + total;
}

}  // namespace

void Value::refuse(std::string_view wanted) const {
  throw InputError(fmt::format("--{} takes {}, not {}", flag_, wanted, quote(text_)));
}

std::string Value::text() const {
  if (text_.empty()) refuse("a value");
  return std::string(text_);
}

bool Value::boolean() const {
  std::string word(text_);
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "true" || word == "on" || word == "yes" || word == "1") return true;
  if (word == "false" || word == "off" || word == "no" || word == "0") return false;
  refuse("on or off");
}

std::int64_t Value::integer(std::int64_t least, std::int64_t most) const {
  const double number = parse_real(text_).value_or(0.5);  // So that 1e6 is a count too.
  if (number != std::floor(number) || number < static_cast<double>(least)) {
    refuse(fmt::format("a whole number from {}", least));
  }
  if (number > static_cast<double>(most)) refuse(fmt::format("at most {}", format_count(most)));
  return static_cast<std::int64_t>(number);
}

double Value::real(std::string_view wanted, const std::function<bool(double)>& allowed) const {
  const std::optional<double> number = parse_real(text_);
  if (!number || !std::isfinite(*number) || !allowed(*number)) refuse(wanted);
  return *number;
}

double Value::number() const {
  return real("a number", [](double) { return true; });
}

double Value::positive() const {
  return real("a number above 0", [](double x) { return x > 0; });
}

double Value::non_negative() const {
  return at_least(0);
}

double Value::at_least(double least) const {
  return real(fmt::format("a number from {:g}", least), [=](double x) { return x >= least; });
}

double Value::fraction() const {
  return real("a fraction from 0 to 1", [](double x) { return x >= 0 && x <= 1; });
}

double Value::below_one() const {
  return real("a number from 0 and below 1", [](double x) { return x >= 0 && x < 1; });
}

double Value::bytes() const {
  std::string_view text = text_;
  for (const std::string_view ending : {"iB", "B", "b"}) {
    if (text.ends_with(ending)) text.remove_suffix(ending.size());
  }
  const std::size_t unit =
      text.empty() ? std::string_view::npos : std::string_view("KkMmGgTt").find(text.back());
  if (unit != std::string_view::npos) text.remove_suffix(1);
  const double number = parse_real(trim(text)).value_or(0);
  if (!std::isfinite(number) || number <= 0) refuse("a size, such as 500M or 16G");
  return std::ldexp(number,
                    unit == std::string_view::npos ? 0 : 10 * static_cast<int>(unit / 2 + 1));
}

std::optional<Value> Value::after(std::string_view prefix) const {
  if (!text_.starts_with(prefix)) return std::nullopt;
  return Value(flag_, text_.substr(prefix.size()));
}

Seconds Value::duration(Seconds least) const {
  const std::optional<Seconds> seconds = parse_duration(text_);
  if (!seconds || !std::isfinite(*seconds) || *seconds < least) {
    refuse(fmt::format("a time of {:g} s or more, as seconds or H:MM:SS", least));
  }
  return *seconds;
}

const Flag* Flags::find(std::string_view name) const {
  for (const FlagGroup& group : groups_) {
    const auto found = std::ranges::find(group.flags, name, &Flag::name);
    if (found != group.flags.end()) return &*found;
  }
  return nullptr;
}

const Flag& Flags::at(std::string_view name) const {
  if (const Flag* flag = find(name)) return *flag;
  std::vector<std::string> names;
  for (const FlagGroup& group : groups_) {
    for (const Flag& flag : group.flags) names.push_back(flag.name);
  }
  const std::optional<std::string> meant =
      nearest(name.starts_with("learning") ? "lr" : name, names);
  throw InputError(fmt::format("unknown flag {}; {}", quote(fmt::format("--{}", name)),
                               meant ? "did you mean --" + *meant + "?" : "--help lists them"));
}

void Flags::check(std::string_view name, std::string_view text) const {
  const Flag& flag = at(name);
  if (!flag.leaves_unset(text)) flag.check(Value(name, text));
}

Settings Flags::with_defaults(Settings settings) const {
  for (const FlagGroup& group : groups_) {
    for (const Flag& flag : group.flags) {
      if (!flag.fallback.empty()) settings.emplace(flag.name, flag.fallback);
    }
  }
  return settings;
}

Settings Flags::inherit(Settings given, const Settings& stored) const {
  const bool new_goal = std::ranges::any_of(given, [&](const auto& setting) {
    return at(setting.first).on_resume == OnResume::kept_as_goal;
  });
  for (const auto& [name, text] : stored) {
    const Flag* flag = find(name);
    const OnResume rule = flag == nullptr ? OnResume::forgotten : flag->on_resume;
    if (rule == OnResume::kept || (rule == OnResume::kept_as_goal && !new_goal)) {
      given.emplace(name, text);
    }
  }
  return given;
}

}  // namespace drover
