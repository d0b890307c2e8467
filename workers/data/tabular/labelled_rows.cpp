#include "drover/workers/data/tabular/labelled_rows.h"

#include <utility>

#include "drover/core/error.h"

namespace drover {
namespace {

class LabelledRows final : public TableRows {
 public:
  LabelledRows(std::unique_ptr<TableRows> rows, std::size_t label, const Share& share)
      : rows_(std::move(rows)), label_(label), share_(share) {}

  std::size_t width() const override { return rows_->width(); }
  const std::vector<std::string>& names() const override { return rows_->names(); }
  bool ends_with_labels() const override { return rows_->ends_with_labels(); }
  std::string where() const override { return rows_->where(); }
  void keep_as_text(std::size_t column) override { rows_->keep_as_text(column); }
  std::span<const Cell> cells() override { return cells_; }

  bool next() override {
    while (rows_->next()) {
      cells_ = rows_->cells();
      const Cell& label = cells_[label_];
      // A class may well be called None.
      if (label.is != Cell::Is::missing || plain_name(label.text) == "none") return true;
      throw_if_stopped(share_.stop);
      if (share_.owns(skipped_++)) share_.warn(kSkippedRows, 1);
    }
    return false;
  }

 private:
  std::unique_ptr<TableRows> rows_;
  std::size_t label_;
  const Share& share_;
  std::span<const Cell> cells_;
  std::size_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<TableRows> only_labelled(std::unique_ptr<TableRows> rows, std::size_t label,
                                         const Share& share) {
  return std::make_unique<LabelledRows>(std::move(rows), label, share);
}

}  // namespace drover
