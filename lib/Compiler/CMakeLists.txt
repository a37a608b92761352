tegula_library(TegulaCompiler Compiler.cpp Explain.cpp Limits.cpp OptimizerTool.cpp Writes.cpp
  LINKS TegulaLowering TegulaTransforms MLIROptLib MLIRParser LLVMLinker)
