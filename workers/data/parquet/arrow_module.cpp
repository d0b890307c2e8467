#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "drover/workers/data/parquet/parquet_file.h"

namespace drover {
namespace {

using Array = std::shared_ptr<arrow::Array>;

template <class T>
T checked(arrow::Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(result).ValueUnsafe();
}

template <class Target>
std::shared_ptr<Target> cast(const Array& array, const std::shared_ptr<arrow::DataType>& type) {
  arrow::compute::CastOptions options = arrow::compute::CastOptions::Safe();
  options.allow_float_truncate = options.allow_invalid_utf8 = true;
  return std::static_pointer_cast<Target>(checked(arrow::compute::Cast(*array, type, options)));
}

bool holds_numbers(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY)
    return holds_numbers(*static_cast<const arrow::DictionaryType&>(type).value_type());
  return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id()) ||
         type.id() == arrow::Type::BOOL;
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

class ArrowFile final : public ParquetFile {
 public:
  explicit ArrowFile(const char* path)
      : file_(checked(parquet::arrow::OpenFile(checked(arrow::io::ReadableFile::Open(path)),
                                               arrow::default_memory_pool()))) {
    for (const parquet::arrow::SchemaField& field : file_->manifest().schema_fields) {
      if (!field.field->name().starts_with("__index_level_"))
        fields_.push_back(&field);  // Not pandas's own.
    }
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> names(fields_.size());
    std::ranges::transform(fields_, names.begin(),
                           [](const auto* field) { return field->field->name(); });
    return names;
  }

  std::vector<std::size_t> row_groups() const override {
    std::vector<std::size_t> rows(file_->num_row_groups());
    for (int group = 0; std::size_t & count : rows)
      count = file_->parquet_reader()->metadata()->RowGroup(group++)->num_rows();
    return rows;
  }

  void open_group(std::size_t group, std::span<const Wanted> wanted) override {
    constexpr std::int64_t kCellsAtOnce = 1 << 15, kFewestRows = 64;
    wanted_.assign(wanted.begin(), wanted.end());
    std::vector<int> leaves;
    for (const Wanted& each : wanted) add_leaves(*fields_[each.column], leaves);
    file_->set_batch_size(std::max(kFewestRows, kCellsAtOnce / std::ssize(wanted)));
    batches_ = checked(file_->GetRecordBatchReader({static_cast<int>(group)}, leaves));
  }

  std::span<const Cell> next_rows() override {
    const std::shared_ptr<arrow::RecordBatch> batch = checked(batches_->Next());
    if (!batch) throw std::runtime_error("a row group ends early");
    texts_.clear();
    lists_.clear();
    cells_.assign(batch->num_rows() * wanted_.size(), {});
    for (int column = 0; column < std::ssize(wanted_); ++column) {
      try {
        convert(batch->column(column), column);
      } catch (const std::runtime_error&) {
        throw std::invalid_argument("its column '" + batch->column_name(column) + "' holds " +
                                    batch->column(column)->type()->ToString() +
                                    ", which cannot be read as it is used; flatten it into "
                                    "columns, or name it in --ignore-columns");
      }
    }
    return cells_;
  }

 private:
  template <class CellAt>
  void fill(const arrow::Array& array, std::size_t column, const CellAt& cell_at) {
    for (std::int64_t row = 0; row < array.length(); ++row) {
      if (array.IsValid(row)) cells_[row * wanted_.size() + column] = cell_at(row);
    }
  }

  void convert(const Array& array, std::size_t column) {
    const auto text = [](std::string_view view) { return Cell{Cell::Is::text, 0, view}; };
    if (holds_numbers(*array->type()) && !wanted_[column].as_text) {
      const auto numbers = cast<arrow::DoubleArray>(array, arrow::float64());
      fill(*numbers, column, [&](std::int64_t row) {
        return Cell{Cell::Is::number, numbers->Value(row)};
      });
    } else if (array->type_id() == arrow::Type::BOOL) {  // As pandas writes them in CSV.
      const auto& flags = static_cast<const arrow::BooleanArray&>(*array);
      fill(flags, column,
           [&](std::int64_t row) { return text(flags.Value(row) ? "True" : "False"); });
    } else if (arrow::is_list_like(array->type_id())) {
      // A list of fractions is a vector of features, and no list of ids.
      if (!wanted_[column].as_text) throw std::runtime_error("a list");
      const auto lists = cast<arrow::LargeListArray>(array, arrow::large_list(arrow::large_utf8()));
      fill(*lists, column, [&](std::int64_t row) { return text(spell(*lists->value_slice(row))); });
    } else {
      const auto& words =
          *texts_.emplace_back(cast<arrow::LargeStringArray>(array, arrow::large_utf8()));
      fill(words, column, [&](std::int64_t row) { return text(words.GetView(row)); });
    }
  }

  std::string_view spell(const arrow::Array& list) {
    std::string& text = lists_.emplace_back("[");
    for (const std::optional<std::string_view> id :
         static_cast<const arrow::LargeStringArray&>(list))
      text.append(id.value_or("")).append(",");
    return text.append("]");
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::vector<const parquet::arrow::SchemaField*> fields_;
  std::vector<Wanted> wanted_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::vector<Cell> cells_;
  std::vector<std::shared_ptr<arrow::LargeStringArray>> texts_;  // These two hold the cells' text.
  std::deque<std::string> lists_;
};

}  // namespace
}  // namespace drover

drover::ParquetFile* drover_open_parquet(const char* version, const char* path) {
  return std::string_view(version) == DROVER_VERSION ? new drover::ArrowFile(path) : nullptr;
}
