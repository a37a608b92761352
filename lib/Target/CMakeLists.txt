tegula_library(TegulaTarget
  AMD/Chips.cpp
  AMD/Instructions.cpp
  AMD/MathSymbols.cpp
  Chip.cpp
  NVIDIA/Assembly.cpp
  NVIDIA/Barriers.cpp
  NVIDIA/Chips.cpp
  NVIDIA/Copies.cpp
  NVIDIA/Instructions.cpp
  NVIDIA/Launches.cpp
  NVIDIA/Matrices.cpp
  NVIDIA/TensorMemory.cpp
  Words.cpp
  LINKS TegulaDialects LLVMCore)
