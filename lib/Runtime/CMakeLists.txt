# Needs neither LLVM nor Python, so that programs can ship it beside kernels compiled ahead of time.
add_library(TegulaRuntime STATIC
  Bundle.cpp
  CInterface.cpp
  Conditions.cpp
  Expression.cpp
  Kernel.cpp
  LaunchPlan.cpp
  Library.cpp
  AMD/HipDriver.cpp
  NVIDIA/CudaDriver.cpp)
target_link_libraries(TegulaRuntime PUBLIC ${CMAKE_DL_LIBS})
# Every launch runs this code, so it is optimised fully even where the compiler is not.
target_compile_options(TegulaRuntime PRIVATE $<$<CONFIG:Release>:-O2>)
