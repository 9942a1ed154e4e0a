# Kernels carry their header with them, since NVRTC has no include path.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cuda/Device.cuh)
file(READ cuda/Device.cuh device_header)
file(GENERATE OUTPUT cuda/Device.cuh.inc CONTENT "R\"cuda(${device_header})cuda\"")

tenon_mlir_library(tenon_codegen
  SOURCES Kernels.cpp Target.cpp cpu/Compile.cpp cpu/Lowering.cpp
    cuda/Emitter.cpp cuda/Expressions.cpp cuda/Nvrtc.cpp
  LINK tile_dialect tenon_base tenon_files)

find_program(TENON_LINKER ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
set_source_files_properties(cpu/Compile.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_LINKER="${TENON_LINKER}")

find_package(CUDAToolkit 12.4 QUIET GLOBAL)
if(TARGET CUDA::nvrtc)
  # CUDA::nvrtc would bring the driver with it, which a machine without a GPU lacks.
  target_link_libraries(tenon_codegen PRIVATE CUDA::toolkit ${CUDA_nvrtc_LIBRARY})
  set_source_files_properties(cuda/Nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS TENON_HAS_NVRTC)
else()
  message(STATUS "No CUDA toolkit: the compiler will have the cpu target only")
endif()
