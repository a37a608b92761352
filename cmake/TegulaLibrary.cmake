# How Tegula's libraries are compiled.

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
  -ffunction-sections -fdata-sections)
option(TEGULA_ASSERTIONS "Check Tegula's assertions, and those in MLIR's and LLVM's headers" OFF)
if(TEGULA_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Lets ccache reuse objects that were built with a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Empty.cpp CONTENT "")
add_library(TegulaPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Empty.cpp)
target_precompile_headers(TegulaPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# tegula_library(<name> <sources>... [LINKS <libraries>...])
# A static library that uses MLIR or LLVM.
function(tegula_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINKS)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${arg_LINKS})
  target_precompile_headers(${name} REUSE_FROM TegulaPrecompiled)
  add_dependencies(${name} TegulaGenerated)
endfunction()
