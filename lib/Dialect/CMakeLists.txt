tegula_library(TegulaDialects
  Block/BlockAttributes.cpp
  Block/BlockDialect.cpp
  Block/BlockOps.cpp
  Block/BlockVerifiers.cpp
  Tile/TileDialect.cpp
  Tile/TileSemantics.cpp
  Tile/TileVerifiers.cpp
  LINKS TegulaLayout TegulaRuntime
    MLIRArithDialect MLIRFuncDialect MLIRMathDialect MLIRSCFDialect)
