tegula_library(TegulaModel Calibration.cpp Demand.cpp Evaluator.cpp Exchanges.cpp Predict.cpp
  Profile.cpp Registers.cpp Time.cpp
  LINKS TegulaAnalysis MLIRTransformUtils)
