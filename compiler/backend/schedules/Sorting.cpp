// Sorts the picks of a routed contraction, so that the rows of a tile share their weights.
#include "compiler/backend/schedules/Contraction.h"

namespace tenon::backend {

/// The routes that a thread loads before it counts any.
constexpr int64_t kRoutesInFlight = 8;

std::pair<BufferUse, BufferUse> scheduleSorting(Tiling &tiling, Value routes, int64_t slices,
                                                int64_t rowsPerTile,
                                                function_ref<Val(Task &)> heightOf) {
  int64_t parts = widthOf(routes), entryBytes = 4L * kTileFields;
  BufferUse picks = tiling.temporary(4 * parts, true);
  // A buffer that grows with the rows has room for at least 256 of them.
  BufferUse tiles = tiling.temporary(
      ceilDiv(entryBytes * parts, rowsPerTile) + ceilDiv(entryBytes * (slices + 1), 256), true);
  Task &task = tiling.add("sort_routes", 1024);
  const Team &team = task.team;
  task.setGrid(1, 1, 0, 1);
  task.awaitInputs();

  Val cursors = task.allocate(4 * slices), table = task.buffer(writing(tiles));
  Val total = (task.rowEnd() - task.rowBegin()) * parts;
  Val height = heightOf ? heightOf(task) : task.i32(rowsPerTile);
  // Gives each pick the next place of its route.
  auto claimAll = [&](function_ref<void(Val pick, Val place)> visit) {
    int64_t ahead = task.target.gpu ? kRoutesInFlight : 1;
    task.loop(team.id, total, team.size * ahead, [&](Val first) {
      SmallVector<Val> loaded;
      for (int64_t i = 0; i < ahead; ++i)
        loaded.push_back(loadWords(
            task.rowOf(routes, task.rowBegin()).at(min(first + i * team.size, total - 1), 4)));
      for (int64_t i = 0; i < ahead; ++i)
        task.when(first + i * team.size < total, [&] {
          visit(first + i * team.size,
                team.addTo(cursors.at(min(max(loaded[i], 0), slices - 1), 4), task.i32(1)));
        });
    });
  };
  team.each(slices, [&](Val slice) { storeWords(task.i32(0), cursors.at(slice, 4)); });
  team.sync();
  claimAll([](Val, Val) {});
  team.sync();

  Var picksSoFar(task.i32(0)), tilesSoFar(task.i32(0));
  task.loop(0, slices, team.size, [&](Val start) {
    Val slice = start + team.id, cursor = cursors.at(slice, 4);
    Var count(task.i32(0));
    task.when(slice < slices, [&] { count.set(loadWords(cursor)); });
    Val mine = (count.get() + height - 1) / height;
    auto [picksBefore, picksHere] = team.scan(count.get());
    auto [tilesBefore, tilesHere] = team.scan(mine);
    Val first = picksSoFar.get() + picksBefore, firstTile = tilesSoFar.get() + tilesBefore;
    task.when(slice < slices, [&] { storeWords(first, cursor); });
    task.loop(0, mine, 1, [&](Val i) {
      storeWords(
          join({slice, first + i * height, min(count.get() - i * height, height), task.i32(0)}),
          table.at(firstTile + i, entryBytes));
    });
    picksSoFar.set(picksSoFar.get() + picksHere);
    tilesSoFar.set(tilesSoFar.get() + tilesHere);
  });
  team.each((total + height - 1) / height + slices - tilesSoFar.get(), [&](Val spare) {
    storeWords(task.i32(0, kTileFields), table.at(tilesSoFar.get() + spare, entryBytes));
  });
  team.sync();
  team.once([&] { storeWords(tilesSoFar.get(), table.at(4L * kTileTotal)); });
  // The order within a route varies from run to run, but no result depends on a row's place.
  claimAll([&](Val pick, Val place) {
    storeWords(task.rowBegin() * parts + pick, task.buffer(writing(picks)).at(place, 4));
  });
  return {picks, tiles};
}

} // namespace tenon::backend
