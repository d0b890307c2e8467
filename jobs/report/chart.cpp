#include "drover/jobs/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "drover/core/range.h"
#include "drover/core/text.h"

namespace drover {
namespace {

constexpr double kWidth = 460;
constexpr double kHeight = 250;
constexpr double kLeft = 62;
constexpr double kRight = kWidth - 18;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 40;

using Point = std::pair<double, double>;

std::string text_at(double x, double y, std::string_view anchor, std::string_view words) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape_html(words));
}

std::string box(double x, double y, double width, double height, std::string_view more) {
  return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" {})", x, y,
                     width, height, more);
}

std::string figure(std::string_view title, double height, std::string_view drawing,
                   std::string_view legend = {}) {
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg>{4}</figure>)",
      escape_html(title), kWidth, height, drawing, legend);
}

std::string key(std::size_t index, std::string_view name) {
  return fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour(index),
                     escape_html(name));
}

/// From values to pixels, between round numbers.
class Axis {
 public:
  Axis(double least, double most, double from, double to, double least_step = 0)
      : from_(from), to_(to) {
    if (most - least < 1e-9 * std::abs(most) || most == least)
      most = least + std::max(std::abs(least) / 10, least == 0 ? 1 : 0.0);
    const double rough = std::max((most - least) / 6, least_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    first_ = std::floor(least / step_);
    steps_ = std::max(1.0, std::ceil(most / step_) - first_);
  }

  double operator()(double value) const {
    return from_ + (to_ - from_) * (value / step_ - first_) / steps_;
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= steps_; ++i) values.push_back((first_ + i) * step_);
    return values;
  }

 private:
  double from_, to_, step_, first_, steps_;
};

std::string tick_text(double value) {
  for (const auto& [size, letter] : {std::pair(1e9, "G"), {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= size && std::abs(value) < 1000 * size)
      return fmt::format("{:.5g}{}", value / size, letter);
  }
  return fmt::format("{:.5g}", value);
}

/// With `rows`, y counts that many rows, and each number stands beside its row.
std::string draw_axes(const Axis& x, const Axis& y, std::string_view x_title, double rows = 0) {
  std::string drawing = text_at((kLeft + kRight) / 2, kHeight - 4, "middle", x_title);
  for (const double tick : x.ticks())
    drawing += text_at(x(tick), kBottom + 18, "middle", tick_text(tick));
  for (const double tick : y.ticks()) {
    drawing += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y(tick), kRight);
    if (rows == 0 || tick < rows)
      drawing += text_at(kLeft - 6, y(rows > 0 ? tick + 0.5 : tick) + 4, "end", tick_text(tick));
  }
  return drawing;
}

std::vector<Point> drawable_points(std::span<const double> x, std::span<const double> y) {
  constexpr double kLargest = 1e100;  // Also leaves out what is not a number.
  std::vector<Point> points;
  for (std::size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (x[i] >= 0 && x[i] < kLargest && std::abs(y[i]) < kLargest) points.emplace_back(x[i], y[i]);
  }
  return points;
}

std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr std::size_t kMostPoints = 200;
  std::vector<Point> means(std::min(points.size(), kMostPoints));
  for (std::size_t i = 0; i < means.size(); ++i) {
    const std::span<const Point> part =
        even_part(points.size(), means.size(), i).of(std::span(points));
    const auto count = static_cast<double>(part.size());
    for (const auto& [x, y] : part)
      means[i] = {means[i].first + x / count, means[i].second + y / count};
  }
  return means;
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char c : printable(text)) {
    safe += std::string_view("&<>\"'").find(c) == std::string_view::npos
                ? std::string(1, c)
                : fmt::format("&#{};", int{c});
  }
  return safe;
}

std::string colour(std::size_t index) {
  constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                "#e69f00", "#56b4e9", "#777777", "#b8a800"};
  return index < kColours.size() ? kColours[index]
                                 : fmt::format("hsl({},55%,48%)", index * 137 % 360);
}

std::string line_chart(std::string_view title, std::string_view x_title,
                       const std::vector<Series>& series, bool with_legend) {
  std::vector<std::vector<Point>> lines;
  std::vector<std::vector<Point>> bands;
  std::vector<Point> all;
  for (const Series& one : series) {
    const std::vector<Point>& line = lines.emplace_back(thinned(drawable_points(one.x, one.y)));
    all.insert(all.end(), line.begin(), line.end());
    std::vector<Point>& band = bands.emplace_back(drawable_points(one.x, one.low));
    std::ranges::reverse_copy(drawable_points(one.x, one.high), std::back_inserter(band));
    all.insert(all.end(), band.begin(), band.end());
  }
  if (all.empty()) return "";

  const auto heights = std::ranges::minmax(all, {}, &Point::second);
  const Axis x(0, std::ranges::max(all).first, kLeft, kRight);
  const Axis y(heights.min.second, heights.max.second, kBottom, kTop);
  std::string drawing = draw_axes(x, y, x_title);
  const auto path_of = [&](const std::vector<Point>& points) {
    std::string path;
    for (const auto& [at, value] : points)
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x(at), y(value));
    return path;
  };
  std::string legend;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    const std::string ink = colour(series[i].colour);
    if (!bands[i].empty())
      drawing += fmt::format(R"(<path class="band" fill="{}" d="{}z"/>)", ink, path_of(bands[i]));
    // The last stroke has no length, and shows a lone point as a dot.
    drawing += fmt::format(R"(<path class="line" stroke="{}" d="{}h0"><title>{}</title></path>)",
                           ink, path_of(lines[i]), escape_html(series[i].name));
    legend += key(series[i].colour, series[i].name);
  }
  return figure(title, kHeight, drawing, with_legend ? "<p>" + legend + "</p>" : "");
}

std::string share_chart(std::string_view title, const std::vector<std::string>& part_names,
                        const std::vector<Bar>& bars) {
  if (bars.empty()) return "";
  constexpr double kLabelsEnd = 90;
  constexpr double kLine = 14;
  const double pitch = std::min(24.0, 2 * kHeight / static_cast<double>(bars.size()));
  const auto labelled = static_cast<std::size_t>(std::ceil(kLine / pitch));

  std::string drawing;
  for (std::size_t row = 0; row < bars.size(); ++row) {
    const Bar& bar = bars[row];
    const double top = kTop + pitch * static_cast<double>(row);
    if (row % labelled == 0)
      drawing += text_at(kLabelsEnd - 6, top + 0.4 * pitch + 4, "end", bar.name);
    const double total = std::reduce(bar.parts.begin(), bar.parts.end());
    double left = kLabelsEnd;
    for (std::size_t part = 0; part < bar.parts.size() && total > 0; ++part) {
      const double share = bar.parts[part] / total;
      const double width = share * (kRight - kLabelsEnd);
      drawing +=
          box(std::exchange(left, left + width), top, width, 0.8 * pitch,
              fmt::format(R"(fill="{}"><title>{}, {}: {:.0f}%</title></rect>)", colour(part),
                          escape_html(bar.name), escape_html(part_names.at(part)), 100 * share));
    }
  }
  std::string legend;
  for (std::size_t part = 0; part < part_names.size(); ++part) {
    legend += key(part, part_names[part]);
  }
  return figure(title, 2 * kTop + pitch * static_cast<double>(bars.size()), drawing,
                "<p>" + legend + "</p>");
}

std::string timeline_chart(std::string_view title, const std::vector<std::string>& names,
                           const std::vector<TimelineLane>& lanes, const std::vector<Band>& bands) {
  constexpr std::size_t kMostLanes = 16;
  double end = 0;
  for (const TimelineLane& lane : lanes) {
    if (!lane.spells.empty()) end = std::max(end, lane.spells.back().end);
    for (const Band& band : lane.bands) end = std::max(end, band.to);
  }
  if (!(end > 0 && end < 1e100)) return "";

  const Axis x(0, end, kLeft + 20, kRight);
  std::string drawing = text_at((kLeft + kRight) / 2, kHeight - 4, "middle", "seconds");
  for (const double tick : x.ticks())
    drawing += text_at(x(tick), kBottom + 18, "middle", tick_text(tick));
  const auto fill = [&](double from, double to, double top, double height, std::size_t index) {
    drawing += box(x(from), top, std::max(0.2, x(to) - x(from)), height,
                   fmt::format(R"(fill="{}"/>)", colour(index)));
  };

  const std::size_t shown = std::min(lanes.size(), kMostLanes);
  const double pitch = (kBottom - kTop) / static_cast<double>(shown);
  for (std::size_t row = 0; row < shown; ++row) {
    const TimelineLane& lane = lanes[row * lanes.size() / shown];
    const double top = kTop + pitch * static_cast<double>(row);
    drawing += text_at(x(0) - 6, top + 0.4 * pitch + 4, "end", lane.name);
    for (const Band& band : lane.bands) fill(band.from, band.to, top, 0.8 * pitch, band.colour);
    if (lane.spells.empty()) continue;
    fill(0, lane.spells.back().end, top, 0.8 * pitch, 1);
    double from = 0;
    for (const auto& [to, share] : lane.spells) {
      if (&to != &lane.spells.back().end && x(to) - x(from) < 1) continue;  // Under a pixel.
      fill(from, to, top + 0.8 * pitch * (1 - share), 0.8 * pitch * share, 0);
      from = to;
    }
  }
  for (const Band& band : bands) fill(band.from, band.to, kTop, kBottom - kTop, band.colour);

  std::string legend;
  for (std::size_t index = 0; index < names.size(); ++index) legend += key(index, names[index]);
  return figure(title, kHeight, drawing, "<p>" + legend + "</p>");
}

std::string density_chart(std::string_view title, std::string_view x_title,
                          std::span<const double> x, std::span<const double> y) {
  constexpr double kColumns = 60;
  constexpr double kMostRows = 50;
  const std::vector<Point> points = drawable_points(x, y);
  if (points.empty()) return "";
  const double longest = std::max(std::ranges::max(points).first, 1e-9);
  const double count = 1 + std::max(0.0, std::ranges::max(points, {}, &Point::second).second);
  const Point cell{longest / kColumns, std::ceil(count / kMostRows)};

  std::map<Point, double> counts;
  double most = 0;
  for (const auto& [at, value] : points) {
    most =
        std::max(most, ++counts[{std::min(std::floor(at / cell.first), kColumns - 1) * cell.first,
                                 std::floor(value / cell.second) * cell.second}]);
  }
  const Axis across(0, longest, kLeft, kRight);
  const Axis up(0, count, kBottom, kTop, 1);
  std::string drawing = draw_axes(across, up, x_title, count);
  for (const auto& [corner, inside] : counts) {
    drawing +=
        box(across(corner.first), up(corner.second + cell.second), across(cell.first) - kLeft,
            0.9 * (kBottom - up(cell.second)),
            fmt::format(R"(fill="{}" opacity="{:.2f}"/>)", colour(0), 0.15 + 0.85 * inside / most));
  }
  return figure(title, kHeight, drawing);
}

}  // namespace drover
