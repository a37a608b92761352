tegula_library(TegulaLowering
  Channels.cpp
  Combining.cpp
  ControlFlow.cpp
  Elementwise.cpp
  Emitter.cpp
  FloatCasts.cpp
  GlobalMemory.cpp
  Indices.cpp
  Kernel.cpp
  Outside.cpp
  Products.cpp
  Roles.cpp
  Shapes.cpp
  SharedMemory.cpp
  Windows.cpp
  LINKS TegulaAnalysis LLVMAnalysis LLVMCore)
