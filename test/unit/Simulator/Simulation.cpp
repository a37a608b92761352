#include "Simulation.h"

using namespace tegula::testing;

std::string Simulation::runIR(const std::string &body,
                              const std::string &declarations) {
  std::string text =
      plan.target.starts_with("gfx")
          ? "target triple = \"amdgcn-amd-amdhsa\"\n"
            "target datalayout = \"e-p3:32:32-p5:32:32-p8:128:128-A5\"\n"
          : "target triple = \"nvptx64-nvidia-cuda\"\n"
            "target datalayout = \"e-p3:32:32-i64:64\"\n";
  text += "@shared = external addrspace(3) global [0 x i8], align 1024\n" +
          declarations +
          "\ndefine void @kernel(ptr addrspace(1) %x, ptr addrspace(1) %out" +
          (plan.tensorMaps.empty() ? "" : ", ptr byval([128 x i8]) %map") +
          ") \"nvvm.maxnreg\"=\"128\" {\nentry:\n" + body + "\nret void\n}\n";
  auto kernel = simulator::Kernel::load(text, plan);
  if (!kernel)
    return toString(kernel.takeError());
  LaunchValues values;
  for (std::vector<uint32_t> *array : {&x, &out}) {
    auto begin = reinterpret_cast<int64_t>(array->data());
    values.arguments.push_back(begin);
    values.storages.push_back({begin, begin + 4 * int64_t(array->size())});
  }
  values.grid[0] = plan.grid[0].evaluate(values);
  return toString((*kernel)->run(values, options));
}

std::string Simulation::runPtx(const std::string &text) {
  const char *prologue = R"(
    .reg .b32 t, b, ours, r<16>;
    .reg .b64 mine, d<4>;
    .reg .pred first, p<4>;
    mov.u32 t, %tid.x;
    mov.u32 b, %ctaid.x;
    setp.eq.u32 first, t, 0;
    mad.lo.u32 ours, t, 4, $2;
    mad.lo.u32 r0, b, %ntid.x, t;
    mad.wide.u32 mine, r0, 4, $1;)";
  return runIR("call void asm \"" + (prologue + text) +
               "\", \"l,l,r,l\"(ptr addrspace(1) %x, ptr addrspace(1) %out, "
               "ptr addrspace(3) @shared, ptr " +
               (plan.tensorMaps.empty() ? "null)" : "%map)"));
}

std::string tegula::testing::without(std::string text, std::string_view part) {
  return text.erase(text.find(part), part.size());
}

void Checked::expectError(const std::string &text, const std::string &error) {
  for (options.seed = 0; options.seed < 8; ++options.seed) {
    std::ranges::fill(out, 0);
    std::string found =
        plan.target.starts_with("gfx") ? runIR(text) : runPtx(text);
    if (error.empty())
      ASSERT_EQ(found, "");
    else
      ASSERT_THAT(found, ::testing::HasSubstr(error)) << text;
  }
}

void Checked::expectNeeded(
    const std::string &text,
    std::initializer_list<std::pair<const char *, const char *>> parts) {
  for (auto [part, error] : parts)
    expectError(without(text, part), error);
  expectError(text, "");
}
