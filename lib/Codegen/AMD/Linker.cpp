// Links one object into the shared object that HIP loads. torch's ROCm wheels
// bring no ld.lld, and lld as a library resets LLVM's options at each use.
//
// Each section keeps its name, and gets an address equal to its offset in the
// file. Nothing is undefined, so all references are resolved here, except for
// pointers in data, which the loader moves.

#include "AMD.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Object/ELF.h"

#include <deque>

using namespace llvm;
using namespace llvm::ELF;
using namespace tegula::codegen;
using Elf = object::ELF64LE;

constexpr uint64_t kPageBytes = 4096;
/// The loaded segments, in the order of the file. Other sections follow them.
constexpr uint32_t kSegments[] = {PF_R, PF_R | PF_X, PF_R | PF_W};

template <typename T>
static std::string toBytes(const std::vector<T> &items) {
  return {reinterpret_cast<const char *>(items.data()),
          items.size() * sizeof(T)};
}

namespace {
struct Section {
  /// Zero unless it is loaded.
  uint32_t getPermissions() const {
    if (!(header.sh_flags & SHF_ALLOC))
      return 0;
    return PF_R | (header.sh_flags & SHF_EXECINSTR ? PF_X : 0) |
           (header.sh_flags & SHF_WRITE ? PF_W : 0);
  }

  std::string name;
  Elf64_Shdr header = {};
  std::string bytes;
  const Section *link = nullptr;
  uint16_t index = 0;
};

class Linker {
public:
  explicit Linker(StringRef object)
      : input(cantFail(object::ELF64LEFile::create(object))) {}

  Expected<std::string> run() {
    readSections();
    // The tables' sizes do not depend on addresses, so they are written once to
    // lay out the file, and again with its addresses.
    for (int pass = 0; pass < 2; ++pass) {
      if (Error error = relocate())
        return error;
      writeTables();
      layOut();
    }
    return writeFile();
  }

private:
  Section &add(StringRef name, uint32_t type, uint64_t flags,
               uint64_t entryBytes = 0, const Section *link = nullptr) {
    Elf64_Shdr header = {.sh_type = type,
                         .sh_flags = flags,
                         .sh_addralign = 8,
                         .sh_entsize = entryBytes};
    return sections.emplace_back(name.str(), header, "", link);
  }

  void readSections() {
    for (const Elf::Shdr &old : cantFail(input.sections())) {
      kept.push_back(nullptr);
      if (old.sh_type == SHT_SYMTAB) {
        symbols = cantFail(input.symbols(&old));
        strings.bytes = cantFail(input.getStringTableForSymtab(old));
        symbolTable.header.sh_info = old.sh_info;
      } else if (is_contained({SHT_PROGBITS, SHT_NOBITS, SHT_NOTE},
                              uint32_t(old.sh_type))) {
        Section &section =
            add(cantFail(input.getSectionName(old)),
                old.sh_type == SHT_NOTE ? SHT_NOTE : SHT_PROGBITS, old.sh_flags,
                old.sh_entsize);
        section.header.sh_addralign = std::max<uint64_t>(old.sh_addralign, 1);
        if (old.sh_type != SHT_NOBITS)
          section.bytes = toStringRef(cantFail(input.getSectionContents(old)));
        section.bytes.resize(old.sh_size);
        kept.back() = &section;
      }
    }
    // Last, so that it is complete when it is placed.
    sectionNames = &add(".shstrtab", SHT_STRTAB, 0);
  }

  Section *findHome(const Elf::Sym &symbol) const {
    return symbol.st_shndx < kept.size() ? kept[symbol.st_shndx] : nullptr;
  }

  uint64_t getAddress(const Elf::Sym &symbol) const {
    const Section *home = findHome(symbol);
    return symbol.st_value + (home ? home->header.sh_addr : 0);
  }

  StringRef getName(const Elf::Sym &symbol) const {
    return &strings.bytes[symbol.st_name];
  }

  Error relocate() {
    std::vector<Elf64_Rela> pointers;
    for (const Elf::Shdr &list : cantFail(input.sections())) {
      if (list.sh_type != SHT_RELA)
        continue;
      Section &section = *kept[list.sh_info];
      for (const Elf::Rela &relocation : cantFail(input.relas(list))) {
        const Elf::Sym &symbol = symbols[relocation.getSymbol(false)];
        if (symbol.isUndefined())
          return createStringError("nothing defines '" + getName(symbol) + "'");
        uint64_t target = getAddress(symbol) + relocation.r_addend;
        uint64_t place = section.header.sh_addr + relocation.r_offset;
        char *bytes = &section.bytes[relocation.r_offset];
        uint32_t type = relocation.getType(false);
        using namespace support::endian;
        if (type == R_AMDGPU_REL32 || type == R_AMDGPU_REL32_LO)
          write32le(bytes, target - place);
        else if (type == R_AMDGPU_REL32_HI)
          write32le(bytes, (target - place) >> 32);
        else if (type == R_AMDGPU_REL64)
          write64le(bytes, target - place);
        else if (type == R_AMDGPU_ABS32 && !section.getPermissions())
          write32le(bytes, target);
        else if (type == R_AMDGPU_ABS64 && !section.getPermissions())
          write64le(bytes, target);
        else if (type == R_AMDGPU_ABS64)
          pointers.push_back({place, R_AMDGPU_RELATIVE64, int64_t(target)});
        else
          return createStringError("the reference to '" + getName(symbol) +
                                   "' cannot be linked: it is an " +
                                   input.getRelocationTypeName(type));
      }
    }
    loaderRelocations.bytes = toBytes(pointers);
    return Error::success();
  }

  void writeTables() {
    std::vector<Elf64_Sym> all, exported(1);
    exportedNames.bytes = '\0';
    for (const Elf::Sym &old : symbols) {
      const Section *home = findHome(old);
      all.push_back({old.st_name, old.st_info, old.st_other,
                     home ? home->index : uint16_t(old.st_shndx),
                     getAddress(old), old.st_size});
      if (home && old.isExternal() && old.getVisibility() != STV_HIDDEN) {
        exported.push_back(all.back());
        exported.back().st_name = exportedNames.bytes.size();
        exportedNames.bytes.append(getName(old)).push_back('\0');
      }
    }
    symbolTable.bytes = toBytes(all);
    exports.bytes = toBytes(exported);
    exports.header.sh_info = 1;

    // One bucket, whose chain runs from the last symbol down to the first.
    uint32_t count = exported.size();
    std::vector<uint32_t> words = {1, count, count - 1, 0};
    append_range(words, seq(count - 1));
    hash.bytes = toBytes(words);

    std::vector<uint64_t> entries = {DT_SYMTAB, exports.header.sh_addr,
                                     DT_SYMENT, sizeof(Elf64_Sym),
                                     DT_STRTAB, exportedNames.header.sh_addr,
                                     DT_STRSZ,  exportedNames.bytes.size(),
                                     DT_HASH,   hash.header.sh_addr};
    if (!loaderRelocations.bytes.empty())
      entries.insert(entries.end(), {DT_RELA, loaderRelocations.header.sh_addr,
                                     DT_RELASZ, loaderRelocations.bytes.size(),
                                     DT_RELAENT, sizeof(Elf64_Rela)});
    entries.insert(entries.end(), {DT_NULL, 0});
    dynamic.bytes = toBytes(entries);
  }

  void layOut() {
    order.clear();
    segments.clear();
    sectionNames->bytes = '\0';
    size = sizeof(Elf64_Ehdr) + (std::size(kSegments) + 3) * sizeof(Elf64_Phdr);
    auto place = [&](uint32_t permissions) {
      for (Section &section : sections) {
        if (section.getPermissions() != permissions ||
            (&section == &loaderRelocations && section.bytes.empty()))
          continue;
        order.push_back(&section);
        section.index = order.size();
        Elf64_Shdr &header = section.header;
        header.sh_name = sectionNames->bytes.size();
        sectionNames->bytes.append(section.name).push_back('\0');
        header.sh_offset = size = alignTo(size, header.sh_addralign);
        header.sh_addr = permissions ? size : 0;
        size += header.sh_size = section.bytes.size();
      }
    };
    for (uint32_t permissions : kSegments) {
      uint64_t start =
          segments.empty() ? 0 : (size = alignTo(size, kPageBytes));
      place(permissions);
      addSegment(PT_LOAD, permissions, start, size - start, kPageBytes);
    }
    place(0);
  }

  void addSegment(uint32_t type, uint32_t permissions, uint64_t start,
                  uint64_t bytes, uint64_t alignment) {
    segments.push_back(
        {type, permissions, start, start, start, bytes, bytes, alignment});
  }

  std::string writeFile() {
    std::string file(alignTo(size, 8), '\0');
    std::vector<Elf64_Shdr> headers(1);
    for (const Section *section : order) {
      Elf64_Shdr &header = headers.emplace_back(section->header);
      header.sh_link = section->link ? section->link->index : 0;
      copy(section->bytes, &file[header.sh_offset]);
      if (section == &dynamic || section->name == ".note")
        addSegment(section == &dynamic ? PT_DYNAMIC : PT_NOTE,
                   section->getPermissions(), header.sh_offset, header.sh_size,
                   header.sh_addralign);
    }
    addSegment(PT_PHDR, PF_R, sizeof(Elf64_Ehdr),
               (segments.size() + 1) * sizeof(Elf64_Phdr), 8);
    std::ranges::rotate(segments, segments.end() - 1);

    Elf::Ehdr header = input.getHeader();
    header.e_type = ET_DYN;
    header.e_phoff = sizeof(header);
    header.e_phentsize = sizeof(Elf64_Phdr);
    header.e_phnum = segments.size();
    header.e_shoff = file.size();
    header.e_shnum = headers.size();
    header.e_shstrndx = sectionNames->index;
    copy(toBytes(std::vector{header}) + toBytes(segments), file.begin());
    return file + toBytes(headers);
  }

  object::ELF64LEFile input;
  Elf::SymRange symbols;
  /// By the input's numbers. Null for what is dropped or written anew.
  std::vector<Section *> kept;

  std::deque<Section> sections;
  Section &exportedNames = add(".dynstr", SHT_STRTAB, SHF_ALLOC);
  Section &exports =
      add(".dynsym", SHT_DYNSYM, SHF_ALLOC, sizeof(Elf64_Sym), &exportedNames);
  Section &hash = add(".hash", SHT_HASH, SHF_ALLOC, 4, &exports);
  Section &loaderRelocations =
      add(".rela.dyn", SHT_RELA, SHF_ALLOC, sizeof(Elf64_Rela), &exports);
  Section &dynamic = add(".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE,
                         sizeof(Elf64_Dyn), &exportedNames);
  Section &strings = add(".strtab", SHT_STRTAB, 0);
  Section &symbolTable =
      add(".symtab", SHT_SYMTAB, 0, sizeof(Elf64_Sym), &strings);
  Section *sectionNames = nullptr;

  std::vector<Section *> order;
  std::vector<Elf64_Phdr> segments;
  uint64_t size = 0;
};
} // namespace

Expected<std::string> amd::link(StringRef object) {
  return Linker(object).run();
}
