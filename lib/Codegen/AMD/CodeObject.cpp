// From assembly to a code object, with no tool outside the process.

#include "AMD.h"

#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCObjectWriter.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;
using namespace tegula::codegen;

void amd::initializeLLVM() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  // Sums that other instructions also work on need no copies then.
  cl::getRegisteredOptions()
      .lookup("amdgpu-mfma-vgpr-form")
      ->addOccurrence(0, "", "true");
}

static Expected<std::string> assemble(StringRef text, StringRef chip) {
  Triple triple("amdgcn-amd-amdhsa");
  std::string problems;
  const Target &target = *TargetRegistry::lookupTarget(triple, problems);
  raw_string_ostream problemStream(problems);
  SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(text), {});
  sources.setDiagHandler(
      [](const SMDiagnostic &problem, void *stream) {
        problem.print("", *static_cast<raw_ostream *>(stream), false);
      },
      &problemStream);

  MCTargetOptions options;
  options.MCFatalWarnings = true;
  std::unique_ptr<MCRegisterInfo> registers(target.createMCRegInfo(triple));
  std::unique_ptr<MCAsmInfo> syntax(
      target.createMCAsmInfo(*registers, triple, options));
  std::unique_ptr<MCSubtargetInfo> features(
      target.createMCSubtargetInfo(triple, chip, ""));
  std::unique_ptr<MCInstrInfo> instructions(target.createMCInstrInfo());
  MCContext context(triple, syntax.get(), registers.get(), features.get(),
                    &sources, &options);
  context.setDiagnosticHandler([&](const SMDiagnostic &problem, auto &&...) {
    problem.print("", problemStream, false);
  });
  std::unique_ptr<MCObjectFileInfo> sections(
      target.createMCObjectFileInfo(context, /*PIC=*/true));
  context.setObjectFileInfo(sections.get());

  SmallString<0> object;
  raw_svector_ostream stream(object);
  std::unique_ptr<MCAsmBackend> backend(
      target.createMCAsmBackend(*features, *registers, options));
  std::unique_ptr<MCObjectWriter> writer = backend->createObjectWriter(stream);
  std::unique_ptr<MCStreamer> streamer(target.createMCObjectStreamer(
      triple, context, std::move(backend), std::move(writer),
      std::unique_ptr<MCCodeEmitter>(
          target.createMCCodeEmitter(*instructions, context)),
      *features));
  std::unique_ptr<MCAsmParser> parser(
      createMCAsmParser(sources, context, *streamer, *syntax));
  std::unique_ptr<MCTargetAsmParser> targetParser(
      target.createMCAsmParser(*features, *parser, *instructions, options));
  parser->setTargetParser(*targetParser);
  if (parser->Run(/*NoInitialTextSection=*/false))
    return createStringError("the assembler failed:\n" + problems);
  return std::string(object);
}

Expected<Binary> tegula::codegen::assembleAmdgcn(std::string_view text,
                                                 const std::string &chip) {
  initializeLLVM();
  Expected<std::string> object = assemble(text, chip);
  if (!object)
    return object.takeError();
  Expected<std::string> linked = amd::link(*object);
  if (!linked)
    return linked.takeError();
  StringRef metadata = StringRef(text).rsplit(".amdgpu_metadata").second;
  return Binary{
      .bytes = std::move(*linked),
      .registers = findLargest(metadata, "\\.vgpr_count: +([0-9]+)"),
      .localBytes =
          findLargest(metadata, "\\.private_segment_fixed_size: +([0-9]+)"),
      .spilledBytes =
          4 * findLargest(metadata, "\\.vgpr_spill_count: +([0-9]+)")};
}
