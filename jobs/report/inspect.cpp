#include "drover/jobs/report/inspect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "drover/core/csv_text.h"
#include "drover/core/text.h"

namespace drover {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// Of a table's weights, only the shape: they may not fit in memory.
Rows describe_tensors(const std::filesystem::path& checkpoint) {
  Rows rows{{"tensor", "shape", "least", "greatest", "root mean square"}};
  read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
    const auto shape_of = [](const hdf5::Object& dataset) {
      return fmt::format("{}", fmt::join(dataset.dimensions(), " x "));
    };
    std::vector<std::string> names = file.open("model").members();
    std::ranges::stable_sort(names, {}, [](const std::string& name) {
      return name.find_first_not_of("0123456789");
    });  // 2 before 10.
    for (const std::string& name : names) {
      const hdf5::Object dataset = file.open("model").open(name);
      const hdf5::Dimensions shape = dataset.dimensions();
      const std::size_t size =
          std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
      if (size == 0) continue;
      double least = std::numeric_limits<double>::infinity();
      double greatest = -least;
      double squares = 0;
      std::vector<double> values;
      for (std::size_t first = 0; first < size; first += values.size()) {
        values.resize(std::min<std::size_t>(size - first, 1 << 20));
        dataset.read_flat(first, std::span(values));
        least = std::min(least, std::ranges::min(values));
        greatest = std::max(greatest, std::ranges::max(values));
        for (const double x : values) squares += x * x;
      }
      rows.push_back({printable(name), shape_of(dataset), format_figure(least),
                      format_figure(greatest),
                      format_figure(std::sqrt(squares / static_cast<double>(size)))});
    }
    if (!file.has("table")) return;
    const char* name = file.open("table").has("incremental") ? "table, with its changes" : "table";
    rows.push_back({name, shape_of(file.open("table/weights")), "", "", ""});
  });
  return rows;
}

std::vector<std::string> table_names(const RunRecord& run) {
  std::vector<std::string> names;
  for (const auto& [name, columns] : run.metrics) names.push_back(printable(name));
  return names;
}

}  // namespace

std::string describe_run(const RunRecord& run) {
  Rows facts;
  for (const auto& [name, value] : run.facts()) facts.push_back({name, printable(value)});
  facts.push_back(
      {"metrics", fmt::format("{}; --csv NAME exports one", fmt::join(table_names(run), ", "))});
  Rows flags;
  for (const auto& [name, value] : run.manifest.settings) {
    if (value != "auto") flags.push_back({"--" + printable(name), printable(value)});
  }
  const std::string tensors =
      run.tasks ? ""
                : fmt::format("{}, of step {}\n{}\n", printable(run.checkpoint.string()),
                              format_count(run.manifest.progress.steps),
                              format_table(describe_tensors(run.checkpoint)));
  return fmt::format("{}\n{}\n{}flags\n{}", printable(run.name), format_table(facts), tensors,
                     format_table(flags));
}

std::string export_csv(const RunRecord& run, const std::string& table) {
  if (!run.metrics.contains(table)) {
    throw InputError(fmt::format("{} has no table {}; choose {}", printable(run.name), quote(table),
                                 format_list(table_names(run))));
  }
  const MetricsTable::Contents& columns = run.metrics.at(table);
  std::vector<std::string> names;
  for (const auto& [name, values] : columns) names.push_back(name);
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    return name == "step" ? 0 : name == "seconds" ? 1 : 2;
  });

  std::vector<std::string> cells(names.size());
  std::ranges::transform(names, cells.begin(),
                         [](const std::string& name) { return csv_cell(printable(name)); });
  std::string text = fmt::format("{}\n", fmt::join(cells, ","));
  for (std::size_t row = 0; !columns.empty() && row < columns.begin()->second.size(); ++row) {
    std::ranges::transform(names, cells.begin(), [&](const std::string& name) {
      const double value = columns.at(name)[row];
      return std::isfinite(value) ? fmt::format("{}", value) : "";
    });
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

}  // namespace drover
