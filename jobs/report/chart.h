// Charts, as HTML figures of inline SVG. They escape all the text that they are given.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

std::string escape_html(std::string_view text);

/// Colour-blind readers can tell the first eight apart (Okabe and Ito).
std::string colour(std::size_t index);

struct Series {
  std::string name;
  std::size_t colour;
  std::span<const double> x, y;
  std::span<const double> low, high;  ///< If given, a band is shaded between them.
};

/// Empty if there is nothing to draw. Long series are averaged down to what a screen can show.
std::string line_chart(std::string_view title, std::string_view x_title,
                       const std::vector<Series>& series, bool with_legend = false);

/// Each bar is cut into the shares of its `parts`.
struct Bar {
  std::string name;
  std::vector<double> parts;
};
std::string share_chart(std::string_view title, const std::vector<std::string>& part_names,
                        const std::vector<Bar>& bars);

struct Band {
  double from, to;
  std::size_t colour;
};

struct TimelineLane {
  /// It follows the one before. Its share has the first colour, and the rest of it the second.
  struct Spell {
    double end, share;
  };
  std::string name;
  std::vector<Spell> spells;
  std::vector<Band> bands;  ///< Or else these.
};

/// Of many lanes, it draws an even sample. `names` are those of the colours, and `bands` lie across
/// all lanes.
std::string timeline_chart(std::string_view title, const std::vector<std::string>& names,
                           const std::vector<TimelineLane>& lanes, const std::vector<Band>& bands);

/// Where the points (x, y) lie, with y a count from 0: darker for more.
std::string density_chart(std::string_view title, std::string_view x_title,
                          std::span<const double> x, std::span<const double> y);

}  // namespace drover
