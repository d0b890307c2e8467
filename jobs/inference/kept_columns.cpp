#include "drover/jobs/inference/kept_columns.h"

#include <fmt/format.h>

#include "drover/core/error.h"
#include "drover/workers/data/readers/data_file.h"
#include "drover/workers/data/readers/globs.h"
#include "drover/workers/data/readers/image_folder.h"
#include "drover/workers/data/tabular/columns.h"

namespace drover {
namespace {

std::unique_ptr<TableRows> open_table(const Source& source, const Share& share) {
  if (is_synthetic(source.path) || is_folder(source.path) ||
      !DataFile(source, source.path, Split::train).is_table())
    throw InputError(source.path,
                     "it is not a table, so it has no columns to keep; leave --keep-columns out, "
                     "or for a folder of images, give it `file`");
  return DataFile(source, source.path, Split::train).rows(share);
}

std::vector<std::size_t> places_in(const TableRows& rows, const std::vector<std::string>& asked) {
  Schema own{.columns = std::vector<Schema::Column>(rows.width()),
             .has_header = !rows.names().empty()};
  for (std::size_t i = 0; i < rows.names().size(); ++i) own.columns[i].name = rows.names()[i];
  return find_columns(own, asked, "keep-columns");
}

}  // namespace

KeptColumns::KeptColumns(const std::vector<std::string>& asked, const Source& source)
    : asked_(asked) {
  if (asked.empty() || (asked[0] == "file" && is_image_folder(source.path))) {
    names_ = asked;
    return;
  }
  const std::unique_ptr<TableRows> rows = open_table(source, {});
  for (const std::size_t place : places_in(*rows, asked))
    names_.push_back(rows->names().empty() ? fmt::format("column_{}", place + 1)
                                           : rows->names()[place]);
}

void KeptColumns::read(const Source& source, Split split, const Share& share,
                       const std::function<void(std::string_view)>& visit) const {
  if (asked_.empty()) return;
  if (is_image_folder(source.path)) {
    const std::vector<std::string> images = list_images(source.path, split);
    for (std::size_t row = share.index; row < images.size(); row += share.count)
      visit(as_utf8(images[row]));
    return;
  }
  const std::unique_ptr<TableRows> rows = open_table(source, {.stop = share.stop});
  const std::vector<std::size_t> places = places_in(*rows, asked_);
  if (places.size() != names_.size())
    throw InputError(source.path,
                     "--keep-columns names more or fewer columns here than in the first file; list "
                     "them one by one");
  for (std::size_t place = 0; place < rows->width(); ++place)
    rows->use(place, TableRows::Use::none);
  for (const std::size_t place : places) rows->use(place, TableRows::Use::ids);
  for (std::size_t row = 0; rows->next(); ++row) {
    throw_if_stopped(share.stop);
    if (!share.owns(row)) continue;
    const std::span<const Cell> cells = rows->cells();
    for (const std::size_t place : places) {
      const Cell& cell = cells[place];
      visit(cell.is == Cell::Is::number ? fmt::format("{}", cell.number) : as_utf8(cell.text));
    }
  }
}

}  // namespace drover
