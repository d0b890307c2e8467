#include "drover/workers/data/tabular/labelled_rows.h"

#include <algorithm>
#include <utility>

#include "drover/core/error.h"

namespace drover {
namespace {

class LabelledRows final : public TableRows {
 public:
  LabelledRows(std::unique_ptr<TableRows> rows, std::vector<std::size_t> labels, const Share& share)
      : rows_(std::move(rows)), labels_(std::move(labels)), share_(share) {}

  std::size_t width() const override { return rows_->width(); }
  const std::vector<std::string>& names() const override { return rows_->names(); }
  std::optional<LabelShape> appended_labels() const override { return rows_->appended_labels(); }
  std::string where() const override { return rows_->where(); }
  void use(std::size_t column, Use use) override { rows_->use(column, use); }
  std::span<const Cell> cells() override { return cells_; }

  bool next() override {
    while (rows_->next()) {
      cells_ = rows_->cells();
      const auto filled = [&](std::size_t label) {  // A class may well be called None.
        return cells_[label].is != Cell::Is::missing || plain_name(cells_[label].text) == "none";
      };
      if (std::ranges::all_of(labels_, filled)) return true;
      throw_if_stopped(share_.stop);
      if (share_.owns(skipped_++)) share_.warn(kSkippedRows, 1);
    }
    return false;
  }

 private:
  std::unique_ptr<TableRows> rows_;
  std::vector<std::size_t> labels_;
  const Share& share_;
  std::span<const Cell> cells_;
  std::size_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<TableRows> only_labelled(std::unique_ptr<TableRows> rows,
                                         std::vector<std::size_t> labels, const Share& share) {
  return std::make_unique<LabelledRows>(std::move(rows), std::move(labels), share);
}

}  // namespace drover
