tegula_library(TegulaModel Demand.cpp Registers.cpp Time.cpp
  LINKS TegulaAnalysis MLIRTransformUtils)
