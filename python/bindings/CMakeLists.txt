include(${PROJECT_SOURCE_DIR}/third_party/Python.cmake)

Python_add_library(TegulaPython MODULE WITH_SOABI
  Arguments.cpp
  Compiler.cpp
  Dispatcher.cpp
  DLPack.cpp
  Module.cpp
  Prediction.cpp
  Runtime.cpp
  Simulator.cpp
  Tensors.cpp
  Tuning.cpp)
target_include_directories(TegulaPython SYSTEM PRIVATE ${PYBIND11_INCLUDE_DIR})
target_precompile_headers(TegulaPython PRIVATE <pybind11/pybind11.h> <pybind11/stl.h>)
target_compile_options(TegulaPython PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(TegulaPython PRIVATE TegulaCodegen TegulaSimulator)
# Our LLVM stays hidden from any other in the process. The disk cache keys on the build id.
target_link_options(TegulaPython PRIVATE -Wl,--exclude-libs=ALL -Wl,--build-id)
set_target_properties(TegulaPython PROPERTIES OUTPUT_NAME _native)

# What C programs need to launch kernels compiled ahead of time ships inside the package.
set(sdk $<TARGET_FILE:TegulaRuntime>
  ${PROJECT_SOURCE_DIR}/include/tegula.h ${PROJECT_SOURCE_DIR}/cmake/TegulaConfig.cmake)

if(SKBUILD)
  install(TARGETS TegulaPython DESTINATION tegula COMPONENT python)
  install(FILES ${sdk} DESTINATION tegula/sdk COMPONENT python)
else()
  set(package ${PROJECT_SOURCE_DIR}/python/tegula)
  set_target_properties(TegulaPython PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_custom_command(TARGET TegulaPython POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/sdk
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${sdk} ${package}/sdk)
endif()
