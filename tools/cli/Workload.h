#pragma once

#include "runtime/model/Sequence.h"
#include "tools/cli/Commands.h"

#include <deque>
#include <random>

namespace tenon::cli {

/// Loads the model with room for all the workloads.
std::unique_ptr<Model> loadForWorkloads(const fb::ArtifactT &artifact,
                                        const WorkloadArguments &arguments);

double median(std::vector<double> values);

/// A batch of sequences that every measurement finds at the same depth, and feeds the same rows.
class Workload {
public:
  Workload(Model &model, const WorkloadArguments &arguments, int64_t batch, int64_t depth);

  /// Both return seconds.
  double prefill(int64_t rows);
  double decode(int64_t steps);

private:
  /// The rows of each input port.
  std::vector<std::string> randomRows(int64_t count);
  double feed(int64_t rows, int64_t wanted, int64_t rowsAtOnce);
  void rewind();

  Model &model;
  abi::Sampling sampling;
  int32_t depth;
  std::mt19937 random;
  std::deque<Sequence> sequences;
};

} // namespace tenon::cli
