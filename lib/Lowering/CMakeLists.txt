tegula_library(TegulaLowering
  Combining.cpp
  ControlFlow.cpp
  Elementwise.cpp
  Emitter.cpp
  FloatCasts.cpp
  GlobalMemory.cpp
  Indices.cpp
  Kernel.cpp
  Products.cpp
  Roles.cpp
  Shapes.cpp
  SharedMemory.cpp
  SideEffects.cpp
  Synchronization.cpp
  TensorMemory.cpp
  Tma.cpp
  LINKS TegulaModel LLVMAnalysis LLVMCore)
