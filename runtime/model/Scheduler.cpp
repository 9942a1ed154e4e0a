#include "runtime/model/Scheduler.h"

#include "runtime/model/Ports.h"

#include <cmath>

namespace tenon {
namespace {

/// A prefill that is cancelled loses at most this much. Each stop makes the rings whole, which in
/// V4.1 is the work of about a thousand tokens.
constexpr int32_t kSnapshotTokens = 32768;

const char *bytesOf(const int32_t *tokens) { return reinterpret_cast<const char *>(tokens); }

void checkSampling(const abi::Sampling &sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    fail("the temperature must be 0 or more, but is {}", sampling.temperature);
  if (std::isnan(sampling.topP) || sampling.topP <= 0 || sampling.topP > 1)
    fail("top-p must be above 0 and at most 1, but is {}", sampling.topP);
  if (sampling.topK < 0)
    fail("top-k must be 0 or more, but is {}", sampling.topK);
}

} // namespace

void checkRequest(const Request &request) {
  if (request.prompt.empty())
    fail("the prompt is empty: the model needs at least one token to continue from");
  checkSampling(request.sampling);
  const Model &model = request.sequence->model();
  requireTokenInput(model.artifact);
  checkTokens(model.artifact, request.prompt);
  if (request.drafter)
    checkDraftLength(model, request.mostDrafts);
  request.sequence->checkRoom(std::ssize(request.prompt));
}

Scheduler::Scheduler(Model &model, int64_t promptRows)
    : model(model), promptRows(promptRows), sampled(sampledOutput(model.artifact)),
      staging(model.device->allocateStaging(model.plan.limits.outputRows * kTokenBytes)) {}

void Scheduler::add(const Request &request, Listener listener) {
  checkRequest(request);
  Sequence &sequence = *request.sequence;
  sequence.unsettled = true;
  sequence.noteTokens(request.prompt);
  auto promptEnd = static_cast<int32_t>(sequence.tokens().size());
  int64_t room = model.plan.limits.context - promptEnd;
  bool fits = request.maxTokens >= 0 && request.maxTokens <= room;
  streams.push_back(std::make_shared<Stream>(request, std::move(listener), promptEnd,
                                             static_cast<int32_t>(fits ? request.maxTokens : room),
                                             fits ? Stop::Length : Stop::Context));
}

void Scheduler::cancel(const Sequence &sequence) {
  auto found = std::ranges::find(streams, &sequence,
                                 [](const auto &stream) { return stream->request.sequence; });
  if (found != streams.end())
    stop(*std::shared_ptr(*found), Stop::Caller);
}

void Scheduler::step() {
  // On the host, running ahead would only delay each token.
  int64_t depth = model.device->isHost() ? 1 : kStepsInFlight;
  while (std::ssize(flights) < depth && launch()) {
  }
  if (flights.empty())
    return;
  land(flights.front());
  flights.pop_front();
}

/// Returns false if no step can be queued yet.
bool Scheduler::launch() {
  if (!flights.empty() && flights.back().blocks)
    return false;
  int64_t decoders = std::ranges::count_if(streams, &Stream::isDecoding);
  bool prefills =
      (decodedLast || decoders == 0) && std::ranges::any_of(streams, &Stream::isPrefilling);
  int64_t chunk = model.plan.limits.chunk;
  Flight flight{.decodes = !prefills};
  std::vector<StepPart> parts =
      prefills ? planPrompts(flight, decoders ? std::min(promptRows, chunk) : chunk)
               : planDecoding(flight, decoders);
  if (parts.empty())
    return false;
  flight.landed = &model.executor.enqueue(parts);
  flight.tokens = model.executor.output(sampled);
  for (const auto &[stream, inputs] : flight.entries)
    flight.blocks |= inputs.size() > 1 || stream->request.wantsLogits;
  // The pool takes only those whose rings are whole: at the end of a prompt, or at a stop within
  // it.
  for (const auto &stream : streams)
    if (const SequenceState &state = stream->request.sequence->state();
        prefills && std::ranges::contains(parts, state.slot, &StepPart::slot))
      model.pool.keep(state);
  decodedLast = flight.decodes;
  flights.push_back(std::move(flight));
  return true;
}

std::vector<StepPart> Scheduler::planPrompts(Flight &flight, int64_t rows) {
  std::vector<StepPart> parts;
  for (const auto &stream : streams) {
    if (rows == 0 || !stream->isPrefilling())
      continue;
    const Request &request = stream->request;
    Sequence &sequence = *request.sequence;
    int32_t start = sequence.length(), end = stream->promptEnd;
    int32_t goal = request.branch > start ? std::min(request.branch, end) : end;
    if (model.plan.limits.snapshots > 0)
      goal = std::min(goal, (start / kSnapshotTokens + 1) * kSnapshotTokens);
    StepPart &part = parts.emplace_back(sequence.advance(
        static_cast<int32_t>(std::min<int64_t>(rows, goal - start)), end - 1, goal));
    part.sampling = request.sampling;
    part.inputs = {bytesOf(&sequence.tokens()[start])};
    rows -= part.rows;
    if (part.end() == end) {
      stream->sampledRow = flight.outputRows++;
      flight.entries.push_back({stream});
    }
  }
  return parts;
}

std::vector<StepPart> Scheduler::planDecoding(Flight &flight, int64_t decoders) {
  auto mostDrafts = [&](const Stream &stream) {
    const Request &request = stream.request;
    int64_t rows = std::min<int64_t>(std::max(abi::kReproducibleRows, request.mostDrafts + 1),
                                     model.plan.limits.outputRows);
    // Streams share the spare rows evenly.
    return static_cast<int32_t>(
        std::min<int64_t>({request.drafter ? request.mostDrafts : 0, rows / decoders - 1,
                           stream.limit - stream.delivered - 1}));
  };
  auto waits = [&](const auto &stream) {
    return stream->isDecoding() && mostDrafts(*stream) > 0 &&
           stream->request.drafter->isWorthWaiting(*stream->request.sequence);
  };
  if (!flights.empty() && std::ranges::any_of(streams, waits))
    return {};

  std::vector<StepPart> parts;
  for (const auto &stream : streams) {
    if (!stream->isDecoding())
      continue;
    Sequence &sequence = *stream->request.sequence;
    std::vector<int32_t> inputs{sequence.tokens().back()};
    if (int32_t most = mostDrafts(*stream); most > 0 && flights.empty())
      inputs.append_range(stream->request.drafter->propose(sequence, most));
    auto rows = static_cast<int32_t>(inputs.size());
    StepPart &part =
        parts.emplace_back(sequence.advance(rows, sequence.length(), sequence.length() + rows));
    part.sampling = stream->request.sampling;
    part.sampledRow = std::exchange(stream->sampledRow, flight.outputRows);
    flight.outputRows += rows;
    flight.entries.push_back({stream, std::move(inputs)});
    if (part.sampledRow == -1)
      part.inputs = {bytesOf(flight.entries.back().inputs.data())};
  }
  return parts;
}

void Scheduler::land(const Flight &flight) {
  flight.landed->wait();
  if (flight.outputRows > 0)
    model.device->downloadNow(staging.get(), flight.tokens, flight.outputRows * kTokenBytes);
  const auto *tokens = reinterpret_cast<const int32_t *>(staging.get());
  counts.decodeSteps += flight.decodes;
  int32_t row = 0;
  for (const auto &[stream, inputs] : flight.entries) {
    int32_t drafts = std::max(static_cast<int32_t>(inputs.size()) - 1, 0);
    if (!stream->stopped && stream->limit == 0)
      stop(*stream, stream->atLimit);
    for (int32_t i = 0; !stream->stopped; ++i) {
      deliver(*stream, tokens[row + i], row + i);
      if (i == drafts || tokens[row + i] != inputs[i + 1])
        break;
      ++counts.accepted;
    }
    counts.drafted += drafts;
    row += 1 + drafts;
    if (stream->stopped)
      continue;
    Sequence &sequence = *stream->request.sequence;
    int32_t known = stream->promptEnd + stream->delivered - 1;
    if (drafts > 0) {
      int32_t last = sequence.tokens().back();
      sequence.truncate(known);
      sequence.noteTokens({&last, 1});
    }
    if (sequence.length() == known)
      stream->sampledRow = -1;
  }
}

void Scheduler::deliver(Stream &stream, int32_t token, int32_t row) {
  int32_t vocabulary = model.artifact.vocabulary;
  if (token < 0 || token >= vocabulary)
    return stop(stream, Stop::NotFinite);
  std::string logits;
  if (int64_t bytes = vocabulary * int64_t{sizeof(float)}; stream.request.wantsLogits)
    model.executor.read(model.executor.output(logitsOutput(model.artifact)) + row * bytes, bytes,
                        logits);
  stream.request.sequence->noteTokens({&token, 1});
  ++stream.delivered;
  bool goOn = stream.listener.onToken(
      token, {reinterpret_cast<const float *>(logits.data()), logits.size() / sizeof(float)});
  if (stream.request.endsOn(token))
    stop(stream, Stop::EndToken);
  else if (!goOn)
    stop(stream, Stop::Caller);
  else if (stream.delivered == stream.limit)
    stop(stream, stream.atLimit);
}

void Scheduler::stop(Stream &stream, Stop reason) {
  Sequence &sequence = *stream.request.sequence;
  int32_t length =
      std::min(sequence.length(), stream.promptEnd + std::max(stream.delivered - 1, 0));
  // Caches that gave such logits are of no use, and half a prefill may leave no rings at all.
  sequence.truncate(reason == Stop::NotFinite || length < sequence.state().floor ? 0 : length);
  model.pool.keep(sequence.state());
  sequence.unsettled = false;
  stream.stopped = true;
  std::erase_if(streams, [&](const auto &other) { return other.get() == &stream; });
  stream.listener.onStop(reason);
}

} // namespace tenon
