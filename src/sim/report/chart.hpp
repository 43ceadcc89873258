// Plots as inline SVG. Colours are the page's: each mark has a class, and no colour of its own. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"

namespace tokenweir::sim {

// Safe as an element's text or in a quoted attribute.
std::string escape_html(std::string_view text);

struct Series {
  std::string name;
  std::string style;                          // A class that sets `--c`.
  std::vector<std::optional<double>> values;  // Evenly spaced over the chart's span.
};

struct TimeChart {
  enum class Kind { stacked, latency };  // Areas from zero, or seconds as dots on a logarithmic scale.

  Kind kind = Kind::stacked;
  Duration span{};
  std::vector<Series> series;

  // The least and the greatest that the scale must show.
  std::pair<double, double> range() const;
};

// Charts that are drawn to one range can be compared by eye.
std::string svg_of(const TimeChart& chart, std::pair<double, double> range, std::string_view label);

// One bar for each name, split into the shares of the series.
std::string share_bars(const std::vector<std::string>& names, const std::vector<Series>& parts,
                       std::string_view label);

std::string legend_of(const std::vector<Series>& series);

}  // namespace tokenweir::sim
