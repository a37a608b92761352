# Knows nothing of MLIR, and so does without the precompiled header.
add_library(TegulaLayout STATIC Layout.cpp SharedMemory.cpp Strided.cpp)
target_link_libraries(TegulaLayout PUBLIC LLVMSupport)
