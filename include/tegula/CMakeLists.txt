# tegula_tablegen(<file.td> <suffix> <generator> ...) writes <file><suffix>.inc.
function(tegula_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  cmake_path(REMOVE_EXTENSION source OUTPUT_VARIABLE stem)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  while(ARGN)
    list(POP_FRONT ARGN suffix generator)
    separate_arguments(generator)
    mlir_tablegen(${stem}${suffix}.inc ${generator})
  endwhile()
  set(TABLEGEN_OUTPUT ${TABLEGEN_OUTPUT} PARENT_SCOPE)
endfunction()

tegula_tablegen(Dialect/Tile/TileTypes.td
  Dialect.h -gen-dialect-decls Dialect.cpp -gen-dialect-defs
  .h -gen-typedef-decls .cpp -gen-typedef-defs
  Enums.h -gen-enum-decls Enums.cpp -gen-enum-defs)
tegula_tablegen(Dialect/Tile/TileOps.td .h -gen-op-decls .cpp -gen-op-defs)
tegula_tablegen(Dialect/Block/BlockTypes.td
  Dialect.h -gen-dialect-decls Dialect.cpp -gen-dialect-defs
  .h -gen-typedef-decls .cpp -gen-typedef-defs
  Enums.h -gen-enum-decls Enums.cpp -gen-enum-defs
  Attrs.h -gen-attrdef-decls Attrs.cpp -gen-attrdef-defs)
tegula_tablegen(Dialect/Block/BlockOps.td .h -gen-op-decls .cpp -gen-op-defs)
tegula_tablegen(Transforms/Passes.td .h -gen-pass-decls)
add_public_tablegen_target(TegulaGenerated)
