tegula_library(TegulaCodegen
  Codegen.cpp
  LineTable.cpp
  Link.cpp
  Optimize.cpp
  TileFile.cpp
  Tool.cpp
  AMD/CodeObject.cpp
  AMD/LdsLoads.cpp
  AMD/Libraries.cpp
  AMD/Linker.cpp
  AMD/VectorPhis.cpp
  NVIDIA/ForwardCopies.cpp
  NVIDIA/Ptxas.cpp
  LINKS TegulaCompiler TegulaRuntime ${TEGULA_LLVM_ARCHIVES})
