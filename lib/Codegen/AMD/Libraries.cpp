// ocml and ockl, and the functions of the language's math library that they
// lack.

#include "AMD.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;
using namespace tegula::codegen;

namespace {
/// Defines `__amd_<name>`. The body is LLVM IR that computes `%r` from `%0`,
/// `%1` and so on, with `T` for the type of the first of them and `R` for its
/// own.
struct Supplement {
  const char *names;
  const char *body;
};
} // namespace

constexpr Supplement kSupplements[] = {
    {"float_as_int float_as_uint int_as_float uint_as_float double_as_longlong "
     "longlong_as_double",
     "%r = bitcast T %0 to R"},
    {"abs llabs", "%r = call T @llvm.abs(T %0, i1 false)"},
    {"brev brevll", "%r = call T @llvm.bitreverse(T %0)"},
    {"clz", "%r = call T @llvm.ctlz(T %0, i1 false)"},
    {"clzll", "%n = call T @llvm.ctlz(T %0, i1 false) %r = trunc T %n to R"},
    {"popc", "%r = call T @llvm.ctpop(T %0)"},
    {"popcll", "%n = call T @llvm.ctpop(T %0) %r = trunc T %n to R"},
    {"ffs", "%n = call T @llvm.cttz(T %0, i1 false) %m = add T %n, 1 "
            "%r = urem T %m, 33"},
    {"ffsll", "%n = call T @llvm.cttz(T %0, i1 false) %m = add T %n, 1 "
              "%k = urem T %m, 65 %r = trunc T %k to R"},
    {"mulhi", "%a = sext T %0 to i64 %b = sext T %1 to i64 %p = mul i64 %a, %b "
              "%h = lshr i64 %p, 32 %r = trunc i64 %h to R"},
    {"umulhi",
     "%a = zext T %0 to i64 %b = zext T %1 to i64 %p = mul i64 %a, %b "
     "%h = lshr i64 %p, 32 %r = trunc i64 %h to R"},
    {"cycles", "%r = call R @llvm.readcyclecounter()"},
    {"ticks", "%r = call R @llvm.readsteadycounter()"},
    {"fadd_rn dadd_rn", "%r = fadd T %0, %1"},
    {"fsub_rn dsub_rn", "%r = fsub T %0, %1"},
    {"fmul_rn dmul_rn", "%r = fmul T %0, %1"},
    {"fdiv_rn ddiv_rn fast_fdividef", "%r = fdiv T %0, %1"},
    {"frcp_rn drcp_rn", "%r = fdiv T 1.0, %0"},
    {"fsqrt_rn dsqrt_rn", "%r = call T @llvm.sqrt(T %0)"},
    {"fmaf_rn fma_rn", "%r = call T @llvm.fma(T %0, T %1, T %2)"},
    {"saturatef", "%a = call T @llvm.maxnum(T %0, T 0.0) "
                  "%r = call T @llvm.minnum(T %a, T 1.0)"},
    {"double2float_rn", "%r = fptrunc T %0 to R"},
    {"int2float_rn ll2float_rn int2double_rn ll2double_rn",
     "%r = sitofp T %0 to R"},
    {"uint2float_rn ull2float_rn uint2double_rn ull2double_rn",
     "%r = uitofp T %0 to R"},
    {"float2int_rz float2ll_rz double2int_rz double2ll_rz",
     "%r = call R @llvm.fptosi.sat(T %0)"},
    {"float2int_rn float2ll_rn double2int_rn double2ll_rn llrint llrintf",
     "%a = call T @llvm.roundeven(T %0) %r = call R @llvm.fptosi.sat(T %a)"},
    {"float2int_rd float2ll_rd double2int_rd double2ll_rd",
     "%a = call T @llvm.floor(T %0) %r = call R @llvm.fptosi.sat(T %a)"},
    {"float2int_ru float2ll_ru double2int_ru double2ll_ru",
     "%a = call T @llvm.ceil(T %0) %r = call R @llvm.fptosi.sat(T %a)"},
    {"mul64hi", "%a = sext T %0 to i128 %b = sext T %1 to i128 "
                "%p = mul i128 %a, %b %h = lshr i128 %p, 64 "
                "%r = trunc i128 %h to R"},
    {"umul64hi", "%a = zext T %0 to i128 %b = zext T %1 to i128 "
                 "%p = mul i128 %a, %b %h = lshr i128 %p, 64 "
                 "%r = trunc i128 %h to R"},
    {"hadd", "%a = and T %0, %1 %x = xor T %0, %1 %h = ashr T %x, 1 "
             "%r = add T %a, %h"},
    {"uhadd", "%a = and T %0, %1 %x = xor T %0, %1 %h = lshr T %x, 1 "
              "%r = add T %a, %h"},
    {"rhadd", "%a = or T %0, %1 %x = xor T %0, %1 %h = ashr T %x, 1 "
              "%r = sub T %a, %h"},
    {"urhadd", "%a = or T %0, %1 %x = xor T %0, %1 %h = lshr T %x, 1 "
               "%r = sub T %a, %h"},
    {"mul24", "%a = trunc T %0 to i24 %b = trunc T %1 to i24 "
              "%c = sext i24 %a to T %d = sext i24 %b to T %r = mul T %c, %d"},
    {"umul24", "%a = and T %0, u0xffffff %b = and T %1, u0xffffff "
               "%r = mul T %a, %b"},
    {"sad", "%a = call T @llvm.smax(T %0, T %1) "
            "%b = call T @llvm.smin(T %0, T %1) "
            "%d = sub T %a, %b %r = add T %d, %2"},
    {"usad", "%a = call T @llvm.umax(T %0, T %1) "
             "%b = call T @llvm.umin(T %0, T %1) "
             "%d = sub T %a, %b %r = add T %d, %2"},
    {"double2loint", "%a = bitcast T %0 to i64 %r = trunc i64 %a to R"},
    {"double2hiint", "%a = bitcast T %0 to <2 x R> "
                     "%r = extractelement <2 x R> %a, i32 1"},
    {"hiloint2double", "%a = insertelement <2 x T> poison, T %1, i32 0 "
                       "%b = insertelement <2 x T> %a, T %0, i32 1 "
                       "%r = bitcast <2 x T> %b to R"},
    {"float2uint_rz float2ull_rz double2uint_rz double2ull_rz",
     "%r = call R @llvm.fptoui.sat(T %0)"},
    {"float2uint_rn float2ull_rn double2uint_rn double2ull_rn",
     "%a = call T @llvm.roundeven(T %0) %r = call R @llvm.fptoui.sat(T %a)"},
    {"float2uint_rd float2ull_rd double2uint_rd double2ull_rd",
     "%a = call T @llvm.floor(T %0) %r = call R @llvm.fptoui.sat(T %a)"},
    {"float2uint_ru float2ull_ru double2uint_ru double2ull_ru",
     "%a = call T @llvm.ceil(T %0) %r = call R @llvm.fptoui.sat(T %a)"},
    {"llround llroundf",
     "%a = call T @llvm.round(T %0) %r = call R @llvm.fptosi.sat(T %a)"},
};

static std::string spellDefinition(const Function &function, StringRef body) {
  std::string text;
  raw_string_ostream stream(text);
  FunctionType *type = function.getFunctionType();
  stream << "define " << *type->getReturnType() << " @" << function.getName()
         << "(";
  interleaveComma(type->params(), stream,
                  [&](Type *parameter) { stream << *parameter; });
  stream << ") { ";
  for (char letter : (body + " ret R %r }\n").str()) {
    if (letter == 'T' && type->getNumParams())
      stream << *type->getParamType(0);
    else if (letter == 'R')
      stream << *type->getReturnType();
    else
      stream << letter;
  }
  return text;
}

static Error linkSupplements(Module &module) {
  std::string text;
  for (const Function &function : module) {
    StringRef name = function.getName();
    if (!name.consume_front("__amd_"))
      continue;
    const Supplement *row = find_if(kSupplements, [&](const Supplement &row) {
      return is_contained(split(row.names, ' '), name);
    });
    if (row == std::end(kSupplements))
      return createStringError("AMD's math library has no function '" + name +
                               "'\nhelp: compute it from other functions, or "
                               "pass a library that has it in extern_libs");
    text += spellDefinition(function, row->body);
  }
  SMDiagnostic problem;
  std::unique_ptr<Module> library =
      parseAssemblyString(text, problem, module.getContext());
  if (!library)
    return createStringError(
        "a math function is called with the wrong types: " +
        problem.getMessage());
  return linkLibrary(module, std::move(library));
}

/// Such as 9402 for gfx942, and 9010 for gfx90a.
static unsigned getIsaVersion(StringRef chip) {
  unsigned major = 0;
  to_integer(chip.drop_front(3).drop_back(2), major);
  return major * 1000 + hexDigitValue(chip.drop_back().back()) * 100 +
         hexDigitValue(chip.back());
}

Error amd::linkLibraries(Module &module, StringRef chip,
                         ArrayRef<std::string> paths) {
  if (Error error = linkSupplements(module))
    return error;
  if (Error error = codegen::linkLibraries(module, paths))
    return error;

  bool isWave64 = chip.starts_with("gfx9");
  const std::pair<StringRef, unsigned> settings[] = {
      {"__oclc_finite_only_opt", 0},
      {"__oclc_unsafe_math_opt", 0},
      {"__oclc_daz_opt", 0},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_ISA_version", getIsaVersion(chip)},
      {"__oclc_ABI_version", 500},
      {"__oclc_wavefrontsize64", isWave64},
      {"__oclc_wavefrontsize_log2", isWave64 ? 6 : 5}};
  for (auto [name, value] : settings) {
    if (GlobalVariable *setting = module.getNamedGlobal(name)) {
      setting->setInitializer(ConstantInt::get(setting->getValueType(), value));
      setting->setLinkage(GlobalValue::PrivateLinkage);
    }
  }
  // Printing is slow in any case, and the simulator looks for these calls.
  for (Function &function : module)
    if (function.getName().starts_with("__ockl_") &&
        function.getName().contains("printf"))
      function.addFnAttr(Attribute::NoInline);
  return Error::success();
}
