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
  size_t waiting = requests.size();
  auto begin = [&](size_t i) {
    if (!begun[i] && --waiting == 0)
      result.prefillSeconds = watch.lap();
    begun[i] = true;
  };
  for (size_t i = 0; i < requests.size(); ++i) {
    auto deliver = [&, i](int32_t token, std::span<const float>) {
      begin(i);
      return onToken(i, token);
    };
    auto end = [&, i](Stop reason) {
      begin(i);
      result.stops[i] = reason;
    };
    scheduler.add(requests[i], {deliver, end});
  }
  while (!scheduler.isIdle() && (!goesOn || goesOn()))
    scheduler.step();
  for (const Request &request : requests)
    scheduler.cancel(*request.sequence);
  result.decodeSeconds = watch.lap();
  model.device->finish();
  if (std::ranges::contains(result.stops, Stop::NotFinite))
    fail("no token could be drawn: the logits are not finite");
  static_cast<Scheduler::Counts &>(result) = scheduler.counts;
  return result;
}

} // namespace tenon
