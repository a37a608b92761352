tegula_library(TegulaCompiler Compiler.cpp Explain.cpp OptimizerTool.cpp Writes.cpp
  LINKS TegulaLowering TegulaTransforms MLIROptLib MLIRParser LLVMLinker)
