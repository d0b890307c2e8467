#include "drover/workers/select/speeds.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/random.h"
#include "drover/core/text.h"

namespace drover {
namespace {

/// One client in a hundred is ten times slower than the median, in each respect.
ClientSpeed draw(std::uint64_t seed, std::size_t client) {
  constexpr ClientSpeed kMedian{.ms_per_sample = 10, .bandwidth = 2e6};
  Random random(stream_key(seed, Purpose::speeds, client));
  const double slowness = std::exp(random.normal());
  return {kMedian.ms_per_sample * slowness, kMedian.bandwidth * std::exp(random.normal())};
}

/// The file's rows, by client.
std::vector<std::size_t> order_of(const CsvTable& table) {
  std::vector<std::size_t> rows(table.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const std::optional<std::size_t> column = table.find("client");
  const auto is_number = [&](std::size_t row) {
    return parse_real(table.text(row, *column)).has_value();
  };
  if (!column || !std::ranges::all_of(rows, is_number)) return rows;

  const auto id = [&](std::size_t row) { return table.count(row, *column); };
  std::ranges::stable_sort(rows, {}, id);
  if (const auto twice = std::ranges::adjacent_find(rows, {}, id); twice != rows.end()) {
    table.refuse(twice[1], *column, "has a row already; keep one");
  }
  return rows;
}

}  // namespace

ClientSpeed ClientSpeed::read(const CsvTable& table, std::size_t row) {
  const auto positive = [&](const char* name) {
    const double value = table.number(row, table.column(name));
    if (value == 0) table.refuse(row, table.column(name), "must be above 0");
    return value;
  };
  return {positive("ms_per_sample"), positive("bandwidth")};
}

std::vector<ClientSpeed> client_speeds(const std::string& path, std::size_t clients,
                                       std::uint64_t seed) {
  std::vector<ClientSpeed> speeds;
  if (path.empty()) {
    while (speeds.size() < clients) speeds.push_back(draw(seed, speeds.size()));
    return speeds;
  }
  const CsvTable table(path, "ms_per_sample");
  if (table.rows() < clients) {
    throw InputError(
        path, fmt::format("it describes {}, but there are {}; add rows, or lower --clients",
                          counted(static_cast<std::int64_t>(table.rows()), "client"), clients));
  }
  for (const std::size_t row : order_of(table)) speeds.push_back(ClientSpeed::read(table, row));
  speeds.resize(clients);
  return speeds;
}

}  // namespace drover
