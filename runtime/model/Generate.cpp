#include "runtime/model/Generate.h"

#include "runtime/Stopwatch.h"

namespace tenon {

Generation generate(Model &model, std::span<const Request> requests, const TokenCallback &onToken,
                    const std::function<bool()> &goesOn) {
  std::ranges::for_each(requests, checkRequest);
  Generation result{.stops = std::vector<Stop>(requests.size())};
  Scheduler scheduler(model);
  Stopwatch watch;
  std::vector<bool> begun(requests.size());
  std::vector<size_t> lengths;
  size_t waiting = requests.size();
  auto begin = [&](size_t i) {
    if (!begun[i] && --waiting == 0)
      result.prefillSeconds = watch.lap();
    begun[i] = true;
  };
  for (size_t i = 0; i < requests.size(); ++i) {
    auto deliver = [&, i](int32_t token, std::span<const float>) {
      begin(i);
      ++lengths[i];
      return onToken(i, token);
    };
    auto end = [&, i](Stop reason) {
      begin(i);
      result.stops[i] = reason;
    };
    scheduler.add(requests[i], {deliver, end});
    lengths.push_back(requests[i].sequence->tokens().size());
  }
  while (!scheduler.isIdle() && (!goesOn || goesOn()))
    scheduler.step();
  for (const Request &request : requests)
    scheduler.cancel(*request.sequence);
  result.decodeSeconds = watch.lap();
  model.device->finish();
  for (auto [stop, length] : std::views::zip(result.stops, lengths))
    if (stop == Stop::NotFinite)
      fail("no token could be drawn: the logits after {} tokens are not finite", length);
  static_cast<Scheduler::Counts &>(result) = scheduler.counts;
  return result;
}

} // namespace tenon
