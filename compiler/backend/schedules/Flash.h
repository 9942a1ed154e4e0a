// Flash attention on `wgmma`. The left operand is 64 *queries*: the heads that share a key, for as
// many consecutive rows as fit and see the same keys. A block stays on its core and takes one
// *item* of queries after another, while a loading warpgroup runs ahead of the others.
#pragma once

#include "compiler/backend/schedules/Attention.h"
#include "compiler/backend/schedules/Roles.h"

namespace tenon::backend {

/// What one warpgroup can hold the sums of.
constexpr int64_t kGroupQueries = 64, kGroupChannels = 256;

struct FlashShape {
  explicit FlashShape(const Attention &a);

  /// Whether a head takes two warpgroups.
  bool wide;
  bool selected, separateValues;
  /// Whether any keys pass through the loader's registers, and whether all are just copied from
  /// consecutive places.
  bool decodes, consecutive;
  /// An item has `groups` times 64 queries, for `heads` heads of `rows` rows. A tile has `keys`.
  int64_t groups, heads, rows, keys;
  /// The warpgroups that end up with results.
  int64_t summers;
  int64_t queryBytes, tileBytes, queryStages, tileStages;
};

/// What both flash schedules have in common.
class Flash {
public:
  /// Some rows of one sequence, and the keys that they see.
  struct Run {
    Val first, end, firstHead;
    std::vector<Attention::Source> sources;

    Val tiles() const { return sources.back().endTile; }
  };
  struct Query {
    Val row, head, real;
  };

  /// `scorers` threads read queries, and `readers` tiles.
  Flash(const Attention &a, const FlashShape &shape, int64_t warpgroups, int64_t scorers,
        int64_t readers);

  /// Starts the roles, with the loader after them.
  void run(ArrayRef<Role> roles, int64_t loaderRegisters);
  void forEachRun(function_ref<void(const Run &)> visit);
  Query queryAt(const Run &run, Val number) const;

  Panels queriesIn(Val stage) const;
  Panels tileIn(Val stage) const;
  /// For a selection: a word for each key, 0 or minus infinity, to add to its scores.
  Val biasIn(Val stage) const { return biases.at(stage, 4 * shape.keys); }

  /// Starts the products of 64 queries with a tile of keys.
  void startScores(const Var &scores, Val queryStage, Val group, Val stage);
  /// Stores a warp's share of `sums` times each query's factor, as the channels from `channel` on.
  void storeResults(const Run &run, Val firstQuery, Val channel, Val sums, Val factors);

  const Attention &a;
  const FlashShape &shape;
  Task &task;

private:
  std::pair<Val, Val> firstRowAndHead(Val item) const;
  void loadQueries(const Run &run);

  Val queryMemory, tileMemory, staging, biases, nextItem;

public:
  /// Keys and values take turns in `tiles`, unless they are the same.
  Handoff queries, tiles;
};

/// Fills the stages of `flash.tiles` with what a run sees. Runs `meanwhile` while it looks up the
/// first keys.
void loadKeys(Flash &flash, const Flash::Run &run, function_ref<void()> meanwhile);

/// The running softmax of the two queries that a thread has sums for.
class Softmax {
public:
  Softmax(Flash &flash, const Flash::Run &run, Val firstQuery);

  /// Hides the keys of tile `tile` that the queries do not see.
  void mask(const Var &scores, Val tile, Val stage);
  /// Makes the scores weights, and gives each query's factor for its earlier sums.
  Val weigh(const Var &scores);
  /// Each query's factor for its final sums.
  Val finish();

private:
  Flash &flash;
  const Flash::Run &run;
  Task &task;
  Val number;
  /// For each source, the keys that all rows of the run see.
  SmallVector<View::Range> common;
  /// Peaks are of q . key, before the scale. Totals are of this thread's keys only.
  Var peaks, totals;
  std::array<Val, 2> sinks;
};

/// Of every four sums that a thread has, two are for its first query and two for its second. This
/// gives each sum its query's lane of `pair`.
Val perSum(Val pair, int64_t lanes);

void scheduleNarrowFlash(const Attention &a, const FlashShape &shape);
void scheduleWideFlash(const Attention &a, const FlashShape &shape);

} // namespace tenon::backend
