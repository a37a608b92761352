// The compiler, which runs without the interpreter's lock.

#include "Errors.h"

#include "tegula/Codegen/Codegen.h"
#include "tegula/Codegen/LineTable.h"
#include "tegula/Codegen/TileFile.h"
#include "tegula/Compiler/Explain.h"
#include "tegula/Layout/Strided.h"
#include "tegula/Target/Chip.h"

using namespace tegula;
using namespace tegula::python;
using namespace pybind11::literals;

static py::dict toPython(const Diagnostic &diagnostic) {
  constexpr const char *kKinds[] = {"remark", "error", "resources", "internal"};
  py::list stack;
  for (const SourcePosition &position : diagnostic.stack)
    stack.append(
        py::make_tuple(decode(position.file), position.line, position.column));
  return py::dict("kind"_a = kKinds[static_cast<int>(diagnostic.kind)],
                  "message"_a = decode(diagnostic.message),
                  "help"_a = decode(diagnostic.help), "stack"_a = stack,
                  "resource"_a = diagnostic.resource,
                  "required"_a = diagnostic.required,
                  "limit"_a = diagnostic.limit);
}

static py::tuple compile(const std::string &tileIR,
                         const CompileOptions &options,
                         std::vector<std::string> libraries,
                         unsigned ptxVersion, bool librariesFlush) {
  codegen::CompiledKernel kernel = unlocked([&] {
    return codegen::compileKernel(
        tileIR, options, {std::move(libraries), ptxVersion, librariesFlush});
  });
  py::list diagnostics;
  for (const Diagnostic &diagnostic : kernel.diagnostics)
    diagnostics.append(toPython(diagnostic));
  py::dict stages("block"_a = py::bytes(kernel.blockIR));
  if (!kernel.llvmIR.empty()) {
    stages["planned"] = py::bytes(kernel.plannedIR);
    stages["plan"] = py::bytes(kernel.plan.str());
    stages["llir"] = py::bytes(kernel.llvmIR);
    if (ptxVersion)
      stages["ptx"] = py::bytes(kernel.ptx);
  }
  return py::make_tuple(stages, diagnostics);
}

static py::bytes translateToAssembly(std::string_view llvmIR,
                                     const std::string &target,
                                     unsigned ptxVersion, bool fuseFloatOps) {
  auto translate = [&] {
    return codegen::translateToAssembly(llvmIR, target, ptxVersion,
                                        fuseFloatOps);
  };
  return unwrap(unlocked(translate), "CompilationError");
}

static py::tuple toPython(const codegen::Binary &binary) {
  return py::make_tuple(py::bytes(binary.bytes),
                        py::dict("log"_a = decode(binary.log),
                                 "registers"_a = binary.registers,
                                 "local_bytes"_a = binary.localBytes,
                                 "spilled_bytes"_a = binary.spilledBytes,
                                 "advisories"_a = binary.advisories));
}

static py::tuple assemblePtx(std::string_view ptx, const std::string &ptxas,
                             const std::string &chip, bool fuseFloatOps,
                             const std::vector<std::string> &linking) {
  auto assemble = [&] {
    return codegen::assemblePtx(ptx, ptxas, chip, fuseFloatOps, linking);
  };
  return toPython(unwrap(unlocked(assemble), "PTXASError"));
}

static py::tuple assembleAmdgcn(std::string_view text,
                                const std::string &chip) {
  auto assemble = [&] { return codegen::assembleAmdgcn(text, chip); };
  return toPython(unwrap(unlocked(assemble), "CompilationError"));
}

/// Each file is (path, time of change, size, new lines by old ones).
static py::bytes rewriteLineTable(std::string binary, const py::dict &moved) {
  std::map<std::string, codegen::SourceFile> files;
  for (auto [name, fields] : moved) {
    codegen::SourceFile &file = files[name.cast<std::string>()];
    auto record = std::tie(file.path, file.modified, file.bytes, file.lines);
    record = fields.cast<std::tuple<std::string, uint64_t, uint64_t,
                                    std::map<int64_t, int64_t>>>();
  }
  return unwrap(codegen::rewriteLineTable(std::move(binary), files),
                "CompilationError");
}

static const char *getName(MatrixType type) {
  using enum MatrixType;
  switch (type) {
  case F16:
    return "fp16";
  case BF16:
    return "bf16";
  case TF32:
    return "tf32";
  case F32:
    return "fp32";
  case F4:
    return "e2m1";
  case F64:
    return "fp64";
  case F8:
    return "fp8";
  case F8Fnuz:
    return "fp8fnuz";
  case I8:
    return "int8";
  case I32:
    return "int32";
  }
  llvm_unreachable("every type has a name");
}

/// tegula.layout checks what it passes to these.
static void bindLayouts(py::module_ &module) {
  py::class_<StridedLayout>(module, "StridedLayout")
      .def(py::init<std::vector<int64_t>, std::vector<int64_t>>())
      .def("__call__", &StridedLayout::operator());
  py::class_<Swizzle>(module, "Swizzle")
      .def(py::init<unsigned, unsigned, int>())
      .def("__call__", &Swizzle::operator());
  module.def("count_bank_conflicts",
             [](const std::vector<int64_t> &addresses, unsigned laneBytes) {
               return countBankConflicts(addresses, laneBytes);
             });
}

void python::bindCompiler(py::module_ &module) {
  bindLayouts(module);
  auto typeName = [](MatrixType MatrixInstruction::*field) {
    return [=](const MatrixInstruction &row) { return getName(row.*field); };
  };
  py::class_<MatrixInstruction>(module, "MatrixInstruction")
      .def_readonly("name", &MatrixInstruction::name)
      .def_property_readonly("operands", typeName(&MatrixInstruction::operands))
      .def_property_readonly("accumulator",
                             typeName(&MatrixInstruction::accumulator))
      .def_readonly("m", &MatrixInstruction::m)
      .def_readonly("n", &MatrixInstruction::n)
      .def_readonly("k", &MatrixInstruction::k)
      .def_property_readonly(
          "is_scaled",
          [](const MatrixInstruction &row) { return row.scales.group != 0; })
      .def_readonly("transposes", &MatrixInstruction::transposes)
      .def_property_readonly("is_async", &MatrixInstruction::isAsync)
      .def_property_readonly("warps", [](const MatrixInstruction &row) {
        return 1U << row.c.warps.size();
      });
  py::class_<Chip>(module, "Chip")
      .def_property_readonly("copies_async",
                             [](const Chip &chip) {
                               // Narrower copies seldom beat registers.
                               return chip.copiesAsync && chip.copyBytes == 16;
                             })
      .def_readonly("instructions", &Chip::matrixInstructions)
      .def_readonly("name", &Chip::name)
      .def_readonly("generation", &Chip::generation)
      .def_readonly("warp_size", &Chip::warpSize)
      .def_readonly("max_threads", &Chip::maxThreads)
      .def_readonly("shared_bytes", &Chip::sharedBytesPerBlock)
      .def_readonly("all_shared_bytes", &Chip::sharedBytesPerMultiprocessor)
      .def_readonly("warps", &Chip::warpsPerMultiprocessor)
      .def_readonly("blocks", &Chip::blocksPerMultiprocessor)
      .def_readonly("registers", &Chip::registersPerMultiprocessor)
      .def_property_readonly(
          "multiprocessors",
          [](const Chip &chip) { return chip.rates.multiprocessors; })
      .def_property_readonly(
          "is_measured",
          [](const Chip &chip) { return chip.rates.areMeasured; })
      .def_property_readonly(
          "shared_bytes_per_cycle",
          [](const Chip &chip) { return chip.rates.sharedBytes; })
      .def("get_register_limit", &Chip::getRegisterLimit)
      .def("count_fitting_stages", countFittingStages)
      .def("count_resident", &Chip::countResident);
  module.def("get_chips", [] {
    py::list chips;
    for (const Chip &chip : getChips())
      chips.append(py::cast(&chip, py::return_value_policy::reference));
    return chips;
  });

  py::class_<CompileOptions>(module, "CompileOptions")
      .def(py::init())
      .def_readwrite("target", &CompileOptions::target)
      .def_readwrite("num_warps", &CompileOptions::numWarps)
      .def_readwrite("num_stages", &CompileOptions::numStages)
      .def_readwrite("max_registers", &CompileOptions::maxRegisters)
      .def_readwrite("fuse_float_ops", &CompileOptions::fuseFloatOps)
      .def_readwrite("sample", &CompileOptions::sample)
      .def_readwrite("max_shared_bytes", &CompileOptions::maxSharedBytes)
      .def_readwrite("opaque", &CompileOptions::opaque)
      .def_readwrite("unaligned", &CompileOptions::unaligned)
      .def_readwrite("large_arrays", &CompileOptions::largeArrays)
      .def_readwrite("checks_promises", &CompileOptions::checksPromises)
      .def_readwrite("insisted", &CompileOptions::insisted)
      .def_readwrite("disabled", &CompileOptions::disabled)
      .def_readwrite("dump_folder", &CompileOptions::dumpFolder)
      .def_readwrite("verify_each_pass", &CompileOptions::verifyEachPass);
  module.def("compile", compile, "tile_ir"_a, "options"_a, "libraries"_a,
             "ptx_version"_a, "flushes"_a = true);
  module.def("explain", [](std::string_view blockIR) {
    return unwrap(explainKernel(blockIR), "CompilationError");
  });
  module.def("print_bytecode", [](std::string_view bytecode) {
    return unwrap(codegen::printBytecode(bytecode), "CompilationError");
  });
  module.def("promise_multiples", [](std::string_view tileIR,
                                     const std::vector<int64_t> &multiples) {
    return unwrap(codegen::promiseMultiples(tileIR, multiples),
                  "CompilationError");
  });
  module.def("translate_to_assembly", translateToAssembly);
  module.def("find_written_parameters", findWrittenParameters);
  module.def("rewrite_line_table", rewriteLineTable);
  module.def("assemble_ptx", assemblePtx);
  module.def("assemble_amdgcn", assembleAmdgcn);
  module.def("run_optimizer_tool", [](std::vector<std::string> arguments) {
    std::vector<char *> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i)
      argv[i] = arguments[i].data();
    return runOptimizerTool(static_cast<int>(arguments.size()), argv.data());
  });
}
