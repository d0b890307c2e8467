#include "drover/workers/data/peers.h"

#include <algorithm>
#include <utility>

#include "drover/core/text.h"

namespace drover {

std::string Peers::all_reduce(std::string mine, const Reduction& reduce) {
  if (index_ > 0) {
    send(0, mine);
    return receive(0);
  }
  std::vector<std::string> all{std::move(mine)};
  while (all.size() < count_) all.push_back(receive(all.size()));
  std::string result = reduce(all);
  for (std::size_t worker = 1; worker < count_; ++worker) send(worker, result);
  return result;
}

double Peers::least(double mine) {
  const auto number = [](const std::string& text) { return parse_real(text).value(); };
  return number(all_reduce(std::to_string(mine), [&](const std::vector<std::string>& all) {
    return std::ranges::min(all, {}, number);
  }));
}

double Peers::sum(double mine) {
  return parse_real(all_reduce(std::to_string(mine),
                               [](const std::vector<std::string>& all) {
                                 double total = 0;
                                 for (const std::string& text : all)
                                   total += parse_real(text).value();
                                 return std::to_string(total);
                               }))
      .value();
}

}  // namespace drover
