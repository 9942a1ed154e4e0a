tenon_tablegen(tenon_backend_ods Passes.td Passes.h.inc "-gen-pass-decls -name Backend")
tenon_mlir_library(tenon_backend
  SOURCES Backend.cpp EmitTarget.cpp Rows.cpp
    fusion/Fuse.cpp fusion/FusePrologues.cpp fusion/Groups.cpp fusion/Segments.cpp
    fusion/SpreadWork.cpp
    plan/PlanLaunches.cpp plan/PlanMemory.cpp
    schedules/Attention.cpp schedules/AttentionPipelined.cpp schedules/Contraction.cpp
    schedules/ContractionPipelined.cpp schedules/ContractionPortable.cpp
    schedules/ContractionStreaming.cpp schedules/Hopper.cpp schedules/PackedWeight.cpp
    schedules/Schedules.cpp schedules/Scores.cpp schedules/ScoresWgmma.cpp schedules/Selection.cpp
    tiling/Buffers.cpp tiling/Builder.cpp tiling/Index.cpp tiling/Numbers.cpp tiling/RowProgram.cpp
    tiling/RowValues.cpp tiling/Signature.cpp tiling/Storage.cpp tiling/Task.cpp tiling/Team.cpp
    tiling/Tile.cpp tiling/View.cpp
  LINK plan_dialect tenon_algebra tenon_codegen tenon_sources
  DEPENDS tenon_backend_ods)
