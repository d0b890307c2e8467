#include "drover/workers/select/testing/sample_flow.h"

#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>

#include <algorithm>
#include <numeric>
#include <utility>

namespace drover {
namespace {

struct Pipe {
  std::size_t from = 0;
  std::size_t to = 0;
  std::int64_t capacity = 0;
};

struct MaxFlow {
  std::vector<std::int64_t> flow;  // By pipe.
  std::vector<bool> source_side;   // Of a minimum cut, by node.
};

constexpr std::size_t kSource = 0;
constexpr std::size_t kSink = 1;

MaxFlow max_flow(std::size_t nodes, const std::vector<Pipe>& pipes) {
  using Graph = boost::compressed_sparse_row_graph<>;
  using Edge = Graph::edge_descriptor;

  // The compact graph wants edges sorted by origin, and the algorithm wants a reverse for each.
  std::vector<std::size_t> next(nodes + 1);
  for (const Pipe& pipe : pipes) {
    ++next[pipe.from + 1];
    ++next[pipe.to + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<std::pair<std::size_t, std::size_t>> ends(2 * pipes.size());
  std::vector<std::int64_t> capacity(ends.size());
  std::vector<Edge> reverse(ends.size());
  std::vector<std::size_t> edge_of;
  edge_of.reserve(pipes.size());
  for (const Pipe& pipe : pipes) {
    const std::size_t there = next[pipe.from]++;
    const std::size_t back = next[pipe.to]++;
    ends[there] = {pipe.from, pipe.to};
    ends[back] = {pipe.to, pipe.from};
    reverse[there] = Edge(pipe.to, back);
    reverse[back] = Edge(pipe.from, there);
    capacity[there] = pipe.capacity;
    edge_of.push_back(there);
  }
  Graph graph(boost::edges_are_sorted, ends.begin(), ends.end(), nodes, ends.size());

  std::vector<std::int64_t> residual(ends.size());
  std::vector<boost::default_color_type> colours(nodes);
  const auto by_edge = [&](auto& values) {
    return boost::make_iterator_property_map(values.begin(), get(boost::edge_index, graph));
  };
  boost::boykov_kolmogorov_max_flow(graph, by_edge(capacity), by_edge(residual), by_edge(reverse),
                                    colours.data(), get(boost::vertex_index, graph), kSource,
                                    kSink);

  MaxFlow result;
  result.flow.reserve(pipes.size());
  for (const std::size_t edge : edge_of) result.flow.push_back(capacity[edge] - residual[edge]);
  for (const auto colour : colours) result.source_side.push_back(colour == boost::black_color);
  return result;
}

}  // namespace

SampleFlow route_samples(std::span<const Holder> holders, const SampleCounts& wanted,
                         Seconds deadline) {
  const Categories categories = categories_in(wanted);
  const std::size_t first_category = kSink + 1;
  const std::size_t first_holder = first_category + wanted.size();
  std::vector<Pipe> pipes;
  for (const std::size_t j : categories) pipes.push_back({kSource, first_category + j, wanted[j]});
  for (std::size_t i = 0; i < holders.size(); ++i) {
    const std::int64_t quota = holders[i].quota_by(deadline);
    if (quota == 0) continue;
    pipes.push_back({first_holder + i, kSink, quota});
    for (const std::size_t j : categories) {
      const std::int64_t held = holders[i].samples[j];
      if (held > 0) pipes.push_back({first_category + j, first_holder + i, held});
    }
  }
  const MaxFlow solved = max_flow(first_holder + holders.size(), pipes);

  SampleFlow result;
  for (const std::size_t j : categories) {
    if (solved.source_side[first_category + j]) result.bottleneck.push_back(j);
  }
  if (!result.bottleneck.empty()) return result;
  for (std::size_t p = 0; p < pipes.size(); ++p) {
    if (solved.flow[p] == 0) continue;
    const Pipe& pipe = pipes[p];
    if (pipe.to == kSink) {  // A holder's pipe to the sink comes just before those that feed it.
      const Holder& holder = holders[pipe.from - first_holder];
      result.assignments.push_back(
          {holder.client, SampleCounts(wanted.size()), holder.time_for(solved.flow[p])});
    } else if (pipe.from != kSource) {
      result.assignments.back().samples[pipe.from - first_category] = solved.flow[p];
    }
  }
  return result;
}

}  // namespace drover
