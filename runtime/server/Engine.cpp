#include "runtime/server/Engine.h"

#include "runtime/model/Logits.h"
#include "runtime/server/Http.h"

using namespace std::chrono_literals;

namespace tenon::server {
namespace {

/// The most rows that the steps in flight add to a request's known tokens.
constexpr int64_t kRowsAhead = kStepsInFlight + kMostDrafts;

/// Longer steps would be faster for the prompt, but hold up every other request's tokens.
int64_t promptRowsOn(const Device &device) { return device.isHost() ? 128 : 2048; }

std::vector<Choice> likeliest(std::span<const float> logits, int32_t count, double logTotal) {
  std::vector<int32_t> ids(std::min<size_t>(count, logits.size()));
  std::ranges::partial_sort_copy(
      std::views::iota(0, static_cast<int32_t>(logits.size())), ids,
      [&](int32_t a, int32_t b) { return std::pair(logits[b], a) < std::pair(logits[a], b); });
  std::vector<Choice> choices;
  for (int32_t id : ids)
    choices.push_back({id, static_cast<float>(logits[id] - logTotal)});
  return choices;
}

} // namespace

Job::News Job::await(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex);
  changed.wait_for(lock, patience,
                   [&] { return !news.tokens.empty() || news.stop || news.abandoned; });
  return std::exchange(news, {});
}

void Job::tell(const std::function<void(News &)> &add) {
  std::scoped_lock lock(mutex);
  add(news);
  changed.notify_one();
}

Engine::Engine(Model &model, const EngineOptions &options, const StateFolder::Report &report,
               std::function<void()> onFailure)
    : model(model), options(options), scheduler(model, promptRowsOn(*model.device)) {
  checkDraftOptions(model, options.drafts);
  if (!options.stateFolder.empty())
    folder.emplace(model, options.stateFolder, options.stateFolderBytes, report);
  thread = std::jthread([this, onFailure = std::move(onFailure)](const std::stop_token &token) {
    try {
      loop(token);
    } catch (...) {
      failure = std::current_exception();
      onFailure();
    }
    std::scoped_lock lock(mutex);
    stopped = true;
    for (const Running &one : running)
      waiting.push_back(one.job);
    for (const auto &job : waiting)
      job->tell([](Job::News &news) { news.abandoned = true; });
  });
}

void Engine::stop() {
  thread.request_stop();
  thread.join();
  if (failure)
    return;
  for (const Running &one : running)
    scheduler.cancel(one.sequence);
  while (folder && folder->saveOne()) {
  }
}

void Engine::rethrow() const {
  if (failure)
    std::rethrow_exception(failure);
}

std::shared_ptr<Job> Engine::submit(Order order) {
  std::scoped_lock lock(mutex);
  if (stopped)
    throw Refusal(503, "the server is shutting down");
  if (counts.open >= model.plan.limits.sequences + options.queue) {
    ++counts.rejected;
    throw Refusal(429,
                  std::format("the server is busy with {} requests. Try again later.", counts.open),
                  "", "queue_full");
  }
  ++counts.open, ++counts.requests;
  waiting.push_back(std::make_shared<Job>());
  waiting.back()->order = std::move(order);
  arrived.notify_one();
  return waiting.back();
}

void Engine::loop(const std::stop_token &token) {
  for (bool saving = false; !token.stop_requested();) {
    for (const Running &one : running)
      if (one.job->cancelled)
        scheduler.cancel(one.sequence);
    makeRoom();
    admit();
    if (!running.empty()) {
      scheduler.step();
      saving = false;
      continue;
    }
    // Saving waits for a pause, and gives way to the next request.
    std::unique_lock lock(mutex);
    if (arrived.wait_for(lock, token, saving ? 0s : 1s, [&] { return !waiting.empty(); }))
      continue;
    lock.unlock();
    saving = folder && folder->saveOne([&] {
      std::scoped_lock again(mutex);
      return waiting.empty();
    });
  }
}

/// Shared pages count for each holder, so this is never too few.
int64_t Engine::pagesFor(const Order &order, int64_t further) const {
  return std::min(divideUp(std::ssize(order.prompt) + further, model.plan.pageTokens),
                  model.plan.pagesPerSequence);
}

int64_t Engine::pagesInUse(int64_t further) const {
  int64_t pages = 0;
  for (const Running &one : running)
    pages += one.over ? 0 : pagesFor(one.job->order, further);
  return pages;
}

/// If the caches would overflow, the youngest requests go back to the head of the queue. A token
/// depends only on the seed and the tokens before it, so they go on later as if nothing happened.
void Engine::makeRoom() {
  for (auto one = running.rbegin(); pagesInUse(kRowsAhead) > model.plan.limits.pages; ++one) {
    one->preempted = !one->over;
    scheduler.cancel(one->sequence);
  }
  std::scoped_lock lock(mutex);
  for (const Running &one : running | std::views::reverse) {
    if (one.preempted)
      waiting.push_front(one.job);
    counts.preempted += one.preempted;
    counts.open -= one.over && !one.preempted;
  }
  running.remove_if([](const Running &one) { return one.over; });
  counts.open -= static_cast<int64_t>(
      std::erase_if(waiting, [](const auto &job) { return job->cancelled.load(); }));
  counts.pages = pagesInUse(0);
  counts.steps = scheduler.counts;
}

void Engine::admit() {
  const MemoryPlan &plan = model.plan;
  while (std::ssize(running) < plan.limits.sequences) {
    // Each gets a page to grow into, or it would soon be preempted.
    int64_t further = kRowsAhead + plan.pageTokens, room = plan.limits.pages - pagesInUse(further);
    std::unique_lock lock(mutex);
    if (waiting.empty() || pagesFor(waiting.front()->order, further) > room)
      return;
    running.emplace_back(model, waiting.front());
    waiting.pop_front();
    lock.unlock();
    start(running.back(), std::min(room * plan.pageTokens, plan.limits.context));
  }
}

void Engine::start(Running &one, int64_t room) {
  Job &job = *one.job;
  const Order &order = job.order;
  std::span<const int32_t> prompt = order.prompt;
  // The last token is always fed, for its logits.
  std::span reusable = prompt.first(prompt.size() - 1);
  int32_t shared = one.sequence.recall(reusable);
  if (folder)
    folder->recall(one.sequence, reusable, room);
  int32_t cached = one.sequence.length();
  if (!std::exchange(job.resumes, true)) {
    job.cached = cached;
    std::scoped_lock lock(mutex);
    counts.prompt += std::ssize(prompt), counts.cached += cached;
  }
  // Prompts have parted here once, as they do after a system message, and may do so again.
  constexpr int32_t kLeastBranch = 64;
  Request request{.sequence = &one.sequence,
                  .prompt = prompt.subspan(cached),
                  .maxTokens = order.maxTokens,
                  .sampling = order.sampling,
                  .endTokens = order.endTokens,
                  .drafter = makeDrafter(model, options.drafts.kind),
                  .mostDrafts = options.drafts.most,
                  .wantsLogits = order.alternatives.has_value(),
                  .branch = shared - cached >= kLeastBranch ? shared : 0};
  auto onToken = [this, &one](int32_t token, std::span<const float> logits) {
    deliver(one, token, logits);
    return true;
  };
  auto onStop = [&one](Stop reason) {
    one.over = true;
    if (reason != Stop::Caller)
      one.job->tell([&](Job::News &news) { news.stop = reason; });
  };
  scheduler.add(request, {onToken, onStop});
}

void Engine::deliver(Running &one, int32_t token, std::span<const float> logits) {
  Job &job = *one.job;
  Drawn drawn{{token, 0}};
  if (job.order.alternatives) {
    double logTotal = logSumExp(logits);
    drawn = {{token, static_cast<float>(logits[token] - logTotal)},
             likeliest(logits, *job.order.alternatives, logTotal)};
  }
  job.tell([&](Job::News &news) { news.tokens.push_back(std::move(drawn)); });
  job.order.prompt.push_back(token);
  job.order.maxTokens -= job.order.maxTokens > 0;
  std::scoped_lock lock(mutex);
  ++counts.generated;
  if (std::optional<Stopwatch> watch = std::exchange(job.sinceArrival, std::nullopt)) {
    ++counts.firstTokens;
    counts.firstTokenSeconds += watch->lap();
  }
}

std::string Engine::metrics() const {
  std::scoped_lock lock(mutex);
  std::string text;
  auto add = [&](std::string_view name, std::string_view help, int64_t value) {
    text += std::format("# HELP tenon_{0} {1}\n# TYPE tenon_{0} {2}\ntenon_{0} {3}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge", value);
  };
  add("requests_running", "Requests that are in the batch.", counts.open - std::ssize(waiting));
  add("requests_waiting", "Requests that are in the queue.", std::ssize(waiting));
  add("requests_total", "Requests that were queued.", counts.requests);
  add("requests_rejected_total", "Requests that found the queue full.", counts.rejected);
  add("preemptions_total", "Times that a request gave up its caches for others.", counts.preempted);
  add("prompt_tokens_total", "Tokens of prompts.", counts.prompt);
  add("cached_tokens_total", "Tokens of prompts that were not computed again.", counts.cached);
  add("generated_tokens_total", "Tokens drawn.", counts.generated);
  add("decode_steps_total", "Steps of decoding.", counts.steps.decodeSteps);
  add("drafted_tokens_total", "Drafts that were checked.", counts.steps.drafted);
  add("accepted_tokens_total", "Drafts that were right.", counts.steps.accepted);
  add("cache_pages_used", "Pages of the requests in the batch.", counts.pages);
  add("cache_pages", "Pages in all.", model.plan.limits.pages);
  return text + std::format("# HELP {0} From a request's arrival in the queue to its first token.\n"
                            "# TYPE {0} summary\n{0}_sum {1}\n{0}_count {2}\n",
                            "tenon_first_token_seconds", counts.firstTokenSeconds,
                            counts.firstTokens);
}

} // namespace tenon::server
