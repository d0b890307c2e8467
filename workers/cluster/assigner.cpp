#include "drover/workers/cluster/assigner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "drover/workers/cluster/cluster_kernels.h"

namespace drover::kmeans {
namespace {

/// As its batches come.
bool has_sparse_rows(const Problem& problem) {
  return problem.storage == Storage::sparse && problem.channels.empty();
}

template <class T>
DeviceArray<T> sequence(Device& device, std::size_t count, T first, T step) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = first + step * static_cast<T>(i);
  DeviceArray<T> array(device, count);
  device.upload(values, array.span());
  return array;
}

}  // namespace

Assigner::Assigner(Device& device, const Problem& problem, std::size_t clusters,
                   std::size_t max_rows)
    : device_(device),
      clusters_(clusters),
      features_(problem.shape.size()),
      sparse_(has_sparse_rows(problem)),
      shifts_(problem.storage == Storage::floats),
      origin_(device, features_),
      by_centre_(device, sparse_ ? 0 : clusters * features_),
      bias_(device, clusters),
      shifted_(device, shifts_ ? max_rows * features_ : 0),
      scores_(device, max_rows * clusters),
      distances_(device, max_rows),
      batch_sums_(device, clusters * features_),
      ones_(sequence(device, max_rows, 1.0F, 0.0F)),
      nearest_(device, max_rows),
      row_numbers_(sequence<std::uint32_t>(device, max_rows, 0, 1)),
      row_starts_(sequence<std::uint64_t>(device, max_rows + 1, 0, 1)),
      norms_(device, clusters),
      inertia_(device, max_rows),
      sums_(device, clusters * features_),
      counts_(device, clusters) {}

std::size_t Assigner::batch_for(const Device& device, const Problem& problem,
                                std::size_t clusters) {
  constexpr std::size_t kMostFloats = 1 << 24;
  constexpr std::size_t kMostRows = 1 << 16;
  const bool sparse = has_sparse_rows(problem);
  const std::size_t width = clusters + (sparse ? 0 : problem.shape.size());
  // Each batch also costs a pass over all the centres' sums.
  const std::size_t wanted = sparse || !device.uses_host_memory()
                                 ? kMostRows
                                 : std::max(4 * clusters, (kMostFloats >> 6U) / width);
  return std::clamp<std::size_t>(std::min(wanted, kMostFloats / width), 1, kMostRows);
}

void Assigner::begin(ConstFloats centres) {
  centres_ = centres;
  if (shifts_)
    device_.for_each(features_,
                     OriginKernel{centres.address(), origin_.span().address(), clusters_});
  device_.for_each_row(
      clusters_, features_,
      PrepareKernel{centres.address(), origin_.span().address(),
                    sparse_ ? nullptr : by_centre_.span().address(), norms_.span().address(),
                    bias_.span().address(), clusters_, features_});
  device_.zero(sums_.span());
  device_.zero(counts_.span());
}

void Assigner::assign(const Batch& batch) {
  batch_rows_ = batch.size();
  rows_scored_ += static_cast<std::int64_t>(batch_rows_);
  const Floats scores = scores_.span().first(batch_rows_ * clusters_);
  NearestKernel nearest{.scores = scores.address(),
                        .clusters = clusters_,
                        .features = features_,
                        .nearest = nearest_.span().address(),
                        .distances = distances_.span().address(),
                        .inertia = inertia_.span().address()};
  if (const std::optional<SparseMatrix>& x = batch.sparse) {
    device_.multiply(*x, {centres_.first(features_ * clusters_), features_, clusters_},
                     {bias_.span()}, scores);
    nearest.starts = x->starts.address(), nearest.values = x->values.address(),
    nearest.rows = x->rows.address(), nearest.columns = x->columns.address();
    nearest.centres = centres_.address(), nearest.norms = norms_.span().address();
  } else {
    dense_ = shifts_ ? ConstFloats(shifted_.span().first(batch.dense.size())) : batch.dense;
    if (shifts_)
      device_.for_each(batch_rows_, features_,
                       ShiftKernel{batch.dense.address(), origin_.span().address(),
                                   shifted_.span().address(), features_});
    const Matrix centres =
        shifts_ ? Matrix{by_centre_.span(), clusters_, features_}.transposed()
                : Matrix{centres_.first(features_ * clusters_), features_, clusters_};
    device_.multiply(Matrix{dense_, batch_rows_, features_}, centres, {bias_.span()}, scores);
    nearest.dense = dense_.address(), nearest.by_centre = by_centre_.span().address();
  }
  device_.for_each_row(batch_rows_, clusters_ + (sparse_ ? 0 : features_), nearest);
}

/// The sums are the product of the rows with a matrix that has a 1 for each row's centre.
void Assigner::add(const Batch& batch) {
  const std::uint32_t* nearest = nearest_.span().address();
  if (batch.sparse) {
    const Floats members = scores_.span().first(batch_rows_ * clusters_);
    device_.for_each(batch_rows_, clusters_, MembersKernel{nearest, members.address(), clusters_});
    device_.multiply_transposed(*batch.sparse, {members, batch_rows_, clusters_},
                                batch_sums_.span());
  } else {
    const SparseMatrix members{row_starts_.span(), nearest_.span(), ones_.span(),
                               row_numbers_.span().first(batch_rows_)};
    device_.multiply_transposed(members, {dense_, batch_rows_, features_}, batch_sums_.span());
  }
  device_.for_each(clusters_ * features_,
                   AccumulateKernel{batch_sums_.span().address(), sums_.span().address()});
  device_.for_each_row(clusters_, batch_rows_,
                       CountKernel{nearest, counts_.span().address(), batch_rows_});
  device_.submit();
}

void Assigner::write_offsets(Floats offsets, double scale) const {
  device_.for_each(
      features_, clusters_,
      OffsetKernel{centres_.address(), origin_.span().address(), sums_.span().address(),
                   sparse_ ? clusters_ : 1, sparse_ ? 1 : features_, counts_.span().address(),
                   offsets.address(), clusters_, scale});
}

template <class T>
std::vector<T> Assigner::download(DeviceSpan<T> values) const {
  std::vector<T> copy(values.size());
  device_.download(values, std::span(copy));
  return copy;
}

std::vector<std::uint32_t> Assigner::nearest() const {
  return download(nearest_.span().first(batch_rows_));
}

std::vector<float> Assigner::distances() const {
  return download(distances_.span().first(batch_rows_));
}

std::vector<double> Assigner::counts() const {
  return download(counts_.span());
}

Score Assigner::take_score() {
  const std::vector<double> sums = download(inertia_.span());
  device_.zero(inertia_.span());
  return {std::exchange(rows_scored_, 0), std::accumulate(sums.begin(), sums.end(), 0.0)};
}

}  // namespace drover::kmeans
