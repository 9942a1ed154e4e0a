tenon_tablegen(tenon_backend_ods Passes.td Passes.h.inc "-gen-pass-decls -name Backend")
tenon_mlir_library(tenon_backend
  SOURCES Backend.cpp EmitTarget.cpp Rows.cpp
    fusion/FindPeriods.cpp fusion/Fuse.cpp fusion/FusePrologues.cpp fusion/Groups.cpp
    fusion/Segments.cpp fusion/ShareCores.cpp fusion/SpreadWork.cpp
    plan/NameKernels.cpp plan/PlanLaunches.cpp plan/PlanMemory.cpp plan/SharedKernel.cpp
    schedules/Attention.cpp schedules/AttentionPortable.cpp schedules/AttentionQueryLanes.cpp
    schedules/AttentionStreaming.cpp schedules/Contraction.cpp schedules/ContractionPipelined.cpp
    schedules/ContractionPortable.cpp schedules/ContractionStreaming.cpp schedules/Cut.cpp
    schedules/Flash.cpp schedules/FlashKeys.cpp schedules/FlashNarrow.cpp schedules/FlashWide.cpp
    schedules/Fragments.cpp schedules/Hopper.cpp schedules/PackedWeight.cpp schedules/Packing.cpp
    schedules/PanelProducts.cpp schedules/Roles.cpp schedules/Sampling.cpp
    schedules/Schedules.cpp schedules/Scores.cpp schedules/ScoresFp8.cpp schedules/ScoresWgmma.cpp
    schedules/Selection.cpp schedules/Sorting.cpp schedules/StreamProducts.cpp
    schedules/StreamShape.cpp
    tiling/Buffers.cpp tiling/Builder.cpp tiling/Costs.cpp tiling/EarlyLoads.cpp tiling/Index.cpp
    tiling/LinearDecode.cpp tiling/Numbers.cpp
    tiling/Relay.cpp tiling/RowProgram.cpp tiling/RowValues.cpp
    tiling/Signature.cpp tiling/Storage.cpp tiling/Task.cpp tiling/Team.cpp tiling/Tile.cpp
    tiling/Tuning.cpp tiling/View.cpp tiling/WeightSources.cpp
  LINK plan_dialect tenon_algebra tenon_codegen tenon_sources
  DEPENDS tenon_backend_ods)
