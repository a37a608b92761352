find_package(GTest REQUIRED)
add_custom_target(unit-tests)

# tegula_unit_test(<name> <sources>... LINKS <libraries>...)
# A GoogleTest program, built by the target `unit-tests` and run by ctest.
function(tegula_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINKS)
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINKS} GTest::gtest_main)
  add_dependencies(unit-tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

tegula_unit_test(RuntimeTests Runtime/ExpressionTest.cpp Runtime/LaunchPlanTest.cpp LINKS TegulaRuntime)
tegula_unit_test(SimulatorTests
  Simulator/AmdTest.cpp Simulator/ArithmeticTest.cpp Simulator/BlackwellTest.cpp
  Simulator/ChecksTest.cpp Simulator/Simulation.cpp
  LINKS TegulaSimulator GTest::gmock)
tegula_unit_test(AnalysisTests
  Analysis/AccessesTest.cpp Analysis/ControlFlowTest.cpp Analysis/IntegersTest.cpp
  Analysis/LaunchTest.cpp Analysis/ParsedKernel.cpp
  LINKS TegulaAnalysis MLIRAsmParser)
tegula_unit_test(LayoutTests Layout/LayoutTest.cpp LINKS TegulaLayout)
