tegula_library(TegulaAnalysis
  Aliasing.cpp
  Extents.cpp
  Indexing.cpp
  Junction.cpp
  MemoryOrder.cpp
  Patterns.cpp
  Polynomial.cpp
  Products.cpp
  Ranges.cpp
  Remarks.cpp
  Scratch.cpp
  Settings.cpp
  Slice.cpp
  Windows.cpp
  LINKS TegulaDialects TegulaTarget)
