#include "drover/jobs/sweep/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "drover/core/random.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// One --grid or --sample.
class Axis {
 public:
  Axis(std::string_view option, const std::string& text, const Flags& flags)
      : given_(fmt::format("--{} {}", option, quote(text))), flags_(flags) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) refuse("write FLAG=VALUES, as in lr=0.1,0.01");
    const std::size_t start = text.starts_with("--") ? 2 : 0;
    name_ = trim(std::string_view(text).substr(start, equals - start));
    if (name_.empty() || !flags.lead_to_command()) flags.at(name_);
    values_ = trim(std::string_view(text).substr(equals + 1));
  }

  const std::string& name() const { return name_; }

  /// Split at semicolons if it has any. Otherwise a comma stays within a value that needs it, as
  /// mlp:256,128 does.
  std::vector<std::string> list() const {
    const bool by_commas = values_.find(';') == std::string::npos;
    std::vector<std::string> values;
    for (const std::string& piece : split(values_, by_commas ? ',' : ';')) {
      if (piece.empty()) refuse("a value is missing");
      if (by_commas && !values.empty() && !accepts(piece) && accepts(values.back() + ',' + piece)) {
        values.back() += ',' + piece;
      } else {
        values.push_back(piece);
      }
    }
    return values;
  }

  std::function<std::string(Random&)> distribution() const {
    const std::vector<std::string> parts = split(values_, ':');
    const std::string& kind = parts[0];
    if (kind != "uniform" && kind != "log" && kind != "int" && kind != "logint") {
      if (parts.size() == 3 && !accepts(list()[0]))
        refuse("a range is uniform, log, int or logint, and then :LOW:HIGH");
      return [values = list()](Random& random) { return values[random.below(values.size())]; };
    }
    const auto bound = [&](std::size_t i) {
      const double value =
          parts.size() == 3 ? parse_real(parts[i]).value_or(std::nan("")) : std::nan("");
      if (!std::isfinite(value)) refuse(fmt::format("write {}:LOW:HIGH, with two numbers", kind));
      return value;
    };
    const bool whole = kind.ends_with("int");
    const bool logarithmic = kind.starts_with("log");
    const double low = whole ? std::ceil(bound(1)) : bound(1);
    const double high = whole ? std::floor(bound(2)) + 1 : bound(2);
    if (low >= high) refuse("the range is empty; give the lower end first");
    if (logarithmic && low <= 0) refuse("a logarithmic range must lie above 0");
    return [=](Random& random) {
      const double x = logarithmic ? std::exp(random.uniform(std::log(low), std::log(high)))
                                   : random.uniform(low, high);
      if (whole) return fmt::format("{:.0f}", std::clamp(std::floor(x), low, high - 1));
      // Enough digits to tell a thousand values of the range apart, and so few as to be read.
      const double spread = logarithmic ? 1 - low / high : (high - low) / std::max(-low, high);
      return fmt::format("{:.{}g}", x,
                         3 + static_cast<int>(std::ceil(std::max(0.0, -std::log10(spread)))));
    };
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw InputError(fmt::format("{}: {}", given_, problem));
  }

 private:
  bool accepts(const std::string& value) const {
    try {
      if (flags_.find(name_) != nullptr) flags_.check(name_, value);
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  std::string given_;
  const Flags& flags_;
  std::string name_;
  std::string values_;
};

void require_few(double trials) {
  if (trials <= Search::kMostTrials) return;
  throw InputError(fmt::format("a sweep has at most {} trials; use --sample with fewer --trials",
                               format_count(Search::kMostTrials)));
}

}  // namespace

std::vector<Settings> Search::trials(const Flags& flags) const {
  std::set<std::string> varied;
  const auto axis_of = [&](std::string_view option, const std::string& text) {
    Axis axis(option, text, flags);
    if (!varied.insert(axis.name()).second) axis.refuse("that flag is varied twice; keep one");
    return axis;
  };

  std::vector<Settings> points(1);
  for (const std::string& text : grids) {
    const Axis axis = axis_of("grid", text);
    const std::vector<std::string> values = axis.list();
    require_few(static_cast<double>(points.size() * values.size()));
    for (const Settings& point : std::exchange(points, {})) {
      for (const std::string& value : values) points.emplace_back(point)[axis.name()] = value;
    }
  }

  require_few(static_cast<double>(points.size()) * static_cast<double>(draws));
  std::vector<Settings> all;
  for (std::int64_t draw = 0; draw < draws; ++draw)
    all.insert(all.end(), points.begin(), points.end());
  for (std::size_t number = 0; number < samples.size(); ++number) {
    const Axis axis = axis_of("sample", samples[number]);
    const auto sample = axis.distribution();
    Random random(stream_key(seed, Purpose::sweep, number));
    std::map<std::pair<std::size_t, Settings>, std::string> drawn;  // By draw and setting.
    for (std::size_t trial = 0; trial < all.size(); ++trial) {
      Settings point = points[trial % points.size()];
      if (point.erase("seed") == 0 || !seeds_share_draws) drawn.clear();
      const auto [value, is_new] = drawn.try_emplace({trial / points.size(), std::move(point)});
      if (is_new) value->second = sample(random);
      all[trial][axis.name()] = value->second;
    }
  }
  return all;
}

}  // namespace drover
