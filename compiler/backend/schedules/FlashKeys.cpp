// The loader of flash attention. Each warp gathers a quarter of a tile's keys.
#include "compiler/backend/schedules/Flash.h"

#include <map>
#include <numeric>

namespace tenon::backend {
namespace {

/// Stands for the place of a key that is not there. Such a key becomes zeros, since 0 times
/// whatever lay in scratch might be NaN.
constexpr int64_t kNowhere = std::numeric_limits<int32_t>::min();
/// A thread decodes *pieces* of this many adjacent values.
constexpr int64_t kPiece = 32;
/// The registers that hold loaded codes.
constexpr int64_t kWordsInFlight = 32;

/// Loads the tiles of one view.
class Loader {
public:
  Loader(Flash &flash, const Flash::Run &run, const Attention::Source &source, const View &view);

  /// Starts the first loads.
  void begin();
  void load(Val tile);

private:
  /// As it was loaded. Anything computed from it would wait for the load.
  struct Piece {
    int64_t key, panel;
    Var valid, codes;
    SmallVector<Var, 4> scales;
  };

  bool decodes() const { return view.isSelected() || !view.storage.isPlainBf16(); }
  int64_t tilesFound() const { return flash.shape.consecutive ? 1 : lookups * kWarp / share; }
  /// A warp looks up its keys of several tiles at once, since that takes up to two loads in a row.
  Val find(Val tile) const;
  /// Makes `places` those of `tile`. It must be called for each tile in turn.
  void advanceTo(Val tile);
  Val placeOf(Val key) const { return fromLane(places.get(), key); }
  void copy(Val tile, Panels to) const;
  /// `after` is 0, and holds the loads back until it is known.
  void fetch(int64_t batch, Val after);
  void put(ArrayRef<Piece> batch, Val stage, Val mine) const;
  void decode(Val tile);

  Flash &flash;
  Task &task;
  const Flash::Run &run;
  const Attention::Source &source;
  const View &view;
  int64_t share, panels, panelsAtOnce, lookups;
  Val warp, lane;
  Index firstChannel;
  /// Eight neighbouring threads have both halves of a panel's row for four keys, so that their
  /// stores fall in different banks.
  Val half, firstPanel, firstKey;
  /// Lane i of `places` has the warp's key i of one tile.
  Var found, places;
  /// The pieces of a tile, in batches. One is loaded while the one before is decoded.
  std::vector<std::vector<Piece>> batches;
};

Loader::Loader(Flash &flash, const Flash::Run &run, const Attention::Source &source,
               const View &view)
    : flash(flash), task(flash.task), run(run), source(source), view(view),
      share(flash.shape.keys / 4), panels(flash.a.width / Panels::kColumns),
      panelsAtOnce(std::gcd(panels, 4)), lookups(view.isSelected() ? 4 : 1),
      warp(task.team.id / kWarp), lane(task.team.id % kWarp),
      firstChannel(Index(run.firstHead / flash.a.heads, flash.a.groups) * flash.a.width),
      half(lane % 2), firstPanel(lane / 8 % panelsAtOnce),
      firstKey(lane / 8 / panelsAtOnce * 4 + lane % 8 / 2), found(find(source.firstTile)),
      places(task.i32(0)) {
  if (!decodes())
    return;
  std::vector<Piece> pieces;
  for (int64_t key = 0; key < share; key += kWarp / 2 / panelsAtOnce)
    for (int64_t panel = 0; panel < panels; panel += panelsAtOnce)
      pieces.push_back({key, panel});
  int64_t words =
      view.storage.hasFastPairs() ? bitsOf(view.storage.planes[0].getElementType()) : 16;
  int64_t most = kWordsInFlight / (flash.shape.separateValues ? 4 : 2) / words;
  int64_t each = std::clamp<int64_t>(most, 1, ceilDiv(std::ssize(pieces), 2));
  for (int64_t first = 0; first < std::ssize(pieces); first += each)
    batches.push_back(ArrayRef(pieces).drop_front(first).take_front(each));
}

Val Loader::find(Val tile) const {
  int64_t keys = flash.shape.keys;
  Val first = source.keyAt(tile, keys);
  if (flash.shape.consecutive)
    return view.find(run.first, first, source.range).place;
  SmallVector<Val> all;
  for (int64_t i = 0; i < lookups; ++i) {
    Val key = first + (lane / share + i * kWarp / share) * keys + warp * share + lane % share;
    auto [place, valid] = view.find(run.first, key, source.range);
    all.push_back(select(valid, place, kNowhere));
  }
  return join(all);
}

void Loader::advanceTo(Val tile) {
  int64_t perWord = tilesFound() / lookups;
  Val number = (tile - source.firstTile) % tilesFound(), all = found.get(), word = all[0];
  for (int64_t i = 1; i < lookups; ++i)
    word = select(number >= i * perWord, all[i], word);
  places.set(perWord == 1 ? word : fromLane(word, number % perWord * share + lane % share));
  task.when(tilesFound() == 1 ? task.truth(true)
                              : (number == tilesFound() - 1) & (tile + 1 < source.endTile),
            [&] { found.set(find(tile + 1)); });
}

void Loader::copy(Val tile, Panels to) const {
  Val chunk = lane % Panels::kChunks, within = lane / Panels::kChunks, mine = warp * share + within;
  Index column = firstChannel + Index(chunk, Panels::kChunks) * 8;
  Val left = source.range.end - source.keyAt(tile, flash.shape.keys) - mine;
  for (int64_t key = 0; key < share; key += kWarp / Panels::kChunks) {
    Val from, valid;
    if (flash.shape.consecutive) {
      from = view.address(places.get() + mine, 0).at(key * view.storage.rowBytes(0, view.width));
      valid = left > key;
    } else {
      Val place = placeOf(within + key);
      valid = place != kNowhere;
      from = view.address(select(valid, place, 0), 0);
    }
    // The swizzle repeats every eight rows.
    Val target = to.chunkAt(mine + key % 8, chunk).at(key / 8 * 8 * Panels::kRowBytes);
    for (int64_t panel = 0; panel < panels; ++panel)
      task.make<tile::CopyOp>(
          target.at(panel * to.panelBytes()),
          addressOf(from, view.storage.element, column + panel * Panels::kColumns), valid);
  }
}

void Loader::fetch(int64_t batch, Val after) {
  const Storage &storage = view.storage;
  auto keep = [](Var &variable, Val value) {
    if (variable.exists())
      variable.set(value);
    else
      variable = Var(value);
  };
  std::map<int64_t, Val> byKey;
  for (Piece &piece : batches[batch]) {
    Val &place = byKey[piece.key];
    place = place ? place : placeOf(firstKey + after + piece.key);
    keep(piece.valid, place != kNowhere);
    Val row = select(place != kNowhere, place, 0);
    Index column = firstChannel + Index(firstPanel, panelsAtOnce) * Panels::kColumns +
                   Index(half, 2) * kPiece + piece.panel * Panels::kColumns;
    if (!storage.isPlainBf16() && !storage.hasFastPairs()) {
      keep(piece.codes, packPairs(view.read(row, adjacent(column, kPiece))));
      continue;
    }
    Type code = storage.planes[0].getElementType();
    keep(piece.codes, loadWords(addressOf(view.address(row, 0), code, column), bitsOf(code)));
    if (!storage.hasFastPairs())
      continue;
    int64_t block = std::gcd(storage.planes[1].getColumns(), kPiece);
    piece.scales.resize(kPiece / block);
    for (int64_t i = 0; i < kPiece / block; ++i)
      keep(piece.scales[i],
           storage.gatherPlane(1, view.address(row, 1), view.width, {column + i * block}));
  }
}

void Loader::put(ArrayRef<Piece> batch, Val stage, Val mine) const {
  Panels to = flash.tileIn(stage);
  to.start = to.start.at(firstPanel, to.panelBytes());
  for (const auto &[key, panel, valid, codes, scales] : batch) {
    // A scale of zero bits makes every code small and finite.
    Val values = scales.empty() ? select(valid.get(), codes.get(), 0) : codes.get();
    SmallVector<Val> factors;
    for (const Var &scale : scales)
      factors.append(kPiece / 2 / scales.size(), select(valid.get(), scale.get(), 0));
    int64_t each = values.lanes() / 4;
    for (int64_t i = 0; i < 4; ++i) {
      Val eight = values.slice(i * each, each);
      storeWords(scales.empty()
                     ? eight
                     : view.decodeEight({eight, join(ArrayRef(factors).slice(4 * i, 4))}),
                 to.chunkAt(mine + key % 8, half * 4 + i)
                     .at(key / 8 * 8 * Panels::kRowBytes + panel * to.panelBytes()));
    }
  }
}

void Loader::begin() {
  if (!decodes())
    return;
  advanceTo(source.firstTile);
  fetch(0, task.i32(0));
}

void Loader::decode(Val tile) {
  // Compilers cannot see that this is 0, so they do not keep what follows from it across tiles.
  Val zero = uniform(lane), mine = warp * share + firstKey + zero;
  Val stage, present = places.get() != kNowhere;
  int64_t count = std::ssize(batches);
  for (int64_t batch = 0; batch < count; ++batch) {
    std::vector<Piece> pieces = batches[batch];
    for (Piece &piece : pieces) {
      piece.valid = Var(piece.valid.get()), piece.codes = Var(piece.codes.get());
      for (Var &scale : piece.scales)
        scale = Var(scale.get());
    }
    // A warp may be unable to wait for one batch without the next, so that starts only now.
    Val arrived = pieces.back().codes.get()[0] & zero;
    if (batch + 1 == count)
      advanceTo(tile + 1);
    fetch((batch + 1) % count, arrived);
    // Or ptxas would put the loads off.
    task.make<tile::SyncWarpOp>();
    stage = stage ? stage : flash.tiles.awaitEmpty();
    put(pieces, stage, mine);
  }
  if (view.isSelected())
    task.when(lane < share, [&] {
      store(select(present, task.f32(0), -kInfinity),
            flash.biasIn(stage).at(warp * share + lane, 4), task.ops.getF32Type());
    });
  task.make<tile::ProxyFenceOp>();
  flash.tiles.publish(stage);
}

void Loader::load(Val tile) {
  if (decodes())
    return decode(tile);
  advanceTo(tile);
  Val stage = flash.tiles.awaitEmpty();
  copy(tile, flash.tileIn(stage));
  flash.tiles.publishCopies(stage);
}

} // namespace

void loadKeys(Flash &flash, const Flash::Run &run, function_ref<void()> meanwhile) {
  std::vector<std::vector<Loader>> loaders;
  auto begin = [&](size_t source) {
    for (Loader &loader : loaders[source])
      loader.begin();
  };
  for (const Attention::Source &source : run.sources) {
    loaders.emplace_back().emplace_back(flash, run, source, source.keys);
    if (flash.shape.separateValues)
      loaders.back().emplace_back(flash, run, source, source.values);
    if (loaders.size() == 1)
      begin(0);
  }
  meanwhile();
  for (size_t i = 0; i < loaders.size(); ++i) {
    if (i > 0)
      begin(i);
    flash.task.loop(run.sources[i].firstTile, run.sources[i].endTile, 1, [&](Val tile) {
      for (Loader &loader : loaders[i])
        loader.load(tile);
    });
  }
}

} // namespace tenon::backend
