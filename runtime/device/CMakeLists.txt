find_package(Threads REQUIRED)

add_library(tenon_machine STATIC Device.cpp Machine.cpp ThreadPool.cpp cpu/CpuDevice.cpp)
target_link_libraries(tenon_machine PUBLIC tenon_base tenon_schema Threads::Threads
  ${CMAKE_DL_LIBS})

# Only the driver's header is needed: the library is opened at run time.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_sources(tenon_machine PRIVATE cuda/CudaDevice.cpp cuda/Driver.cpp)
  target_include_directories(tenon_machine SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  message(STATUS "No CUDA toolkit: the runtime will run the cpu target only")
  target_sources(tenon_machine PRIVATE cuda/NoCuda.cpp)
endif()
