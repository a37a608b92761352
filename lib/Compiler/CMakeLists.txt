tegula_library(TegulaCompiler Compiler.cpp Dumps.cpp Explain.cpp Limits.cpp OptimizerTool.cpp
  Predictor.cpp Writes.cpp
  LINKS TegulaLowering TegulaTransforms MLIROptLib MLIRParser LLVMLinker)
