// The tables are DWARF's, of version 2 to 4 (section 6.2 of its standard).

#include "tegula/Codegen/LineTable.h"

#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace tegula::codegen;
using Elf = object::ELF64LE;

namespace {
class TableRewriter {
public:
  TableRewriter(StringRef table, const std::map<std::string, SourceFile> &files)
      : old(table, /*IsLittleEndian=*/true, 8), files(files) {}

  Error run() {
    while (at && at.tell() < old.size())
      if (!rewriteUnit())
        return joinErrors(at.takeError(),
                          createStringError("unknown form of line table"));
    return at.takeError();
  }

  /// Where the address at `offset`, which has a relocation, has gone.
  uint64_t follow(uint64_t offset) const {
    auto [before, after] = *std::prev(moves.upper_bound(offset));
    return offset - before + after;
  }

  std::string table;

private:
  bool rewriteUnit() {
    size_t start = table.size();
    uint64_t end = old.getU32(at);
    end += at.tell();
    uint16_t version = old.getU16(at);
    uint64_t program = old.getU32(at);
    program += at.tell();
    if (version < 2 || version > 4)
      return false;

    table.resize(start + 10);
    copy(version == 4 ? 4 : 3);
    lineBase = SignExtend32<8>(uint8_t(table.back()));
    lineRange = copy(1).front();
    operandCounts = copy(uint8_t(copy(1).front()) - 1);
    rewriteFiles();
    copy(program - at.tell());
    size_t header = table.size();
    rewriteProgram(end);

    support::endian::write32le(&table[start], table.size() - start - 4);
    support::endian::write16le(&table[start + 4], version);
    support::endian::write32le(&table[start + 6], header - start - 10);
    return true;
  }

  void rewriteFiles() {
    std::vector<StringRef> folders;
    for (StringRef name; !(name = old.getCStrRef(at)).empty();)
      folders.push_back(name);
    std::string entries;
    raw_string_ostream entry(entries);
    unitFiles = {nullptr};
    for (StringRef name; !(name = old.getCStrRef(at)).empty();) {
      std::array<uint64_t, 3> fields; // The folder, the time and the size.
      for (uint64_t &field : fields)
        field = old.getULEB128(at);
      auto found = files.find(name.str());
      unitFiles.push_back(found == files.end() ? nullptr : &found->second);
      if (const SourceFile *file = unitFiles.back()) {
        StringRef folder = sys::path::parent_path(file->path);
        if (!folder.empty())
          folders.push_back(folder);
        name = sys::path::filename(file->path);
        fields = {folder.empty() ? 0 : folders.size(), file->modified,
                  file->bytes};
      }
      entry << name << '\0';
      for (uint64_t field : fields)
        encodeULEB128(field, entry);
    }
    for (StringRef folder : folders)
      out << folder << '\0';
    out << '\0' << entries << '\0';
  }

  void rewriteProgram(uint64_t end) {
    uint64_t file = 1;
    int64_t line = 1, written = 1;
    auto addRow = [&] {
      int64_t wanted = line;
      if (file < unitFiles.size() && unitFiles[file])
        if (auto found = unitFiles[file]->lines.find(line);
            found != unitFiles[file]->lines.end())
          wanted = found->second;
      if (wanted != written)
        encodeSLEB128(wanted - std::exchange(written, wanted),
                      out << char(dwarf::DW_LNS_advance_line));
      out << char(dwarf::DW_LNS_copy);
    };

    while (at && at.tell() < end) {
      uint64_t start = at.tell();
      uint8_t opcode = old.getU8(at);
      if (opcode > operandCounts.size()) {
        // A special opcode advances the address and the line, and adds a row.
        unsigned steps = opcode - operandCounts.size() - 1;
        encodeULEB128(steps / lineRange, out << char(dwarf::DW_LNS_advance_pc));
        line += lineBase + int(steps % lineRange);
        addRow();
      } else if (opcode == dwarf::DW_LNS_copy) {
        addRow();
      } else if (opcode == dwarf::DW_LNS_advance_line) {
        line += old.getSLEB128(at);
      } else {
        if (opcode == dwarf::DW_LNS_extended_op) {
          StringRef operation = old.getBytes(at, old.getULEB128(at));
          if (operation.starts_with(char(dwarf::DW_LNE_end_sequence)))
            file = line = written = 1;
          moves[start] = table.size();
        } else if (opcode == dwarf::DW_LNS_set_file) {
          file = old.getULEB128(at);
        } else if (opcode == dwarf::DW_LNS_fixed_advance_pc) {
          old.getU16(at);
        } else {
          for (uint8_t count = operandCounts[opcode - 1]; count > 0; --count)
            old.getULEB128(at);
        }
        out << old.getData().slice(start, at.tell());
      }
    }
  }

  StringRef copy(uint64_t count) {
    StringRef bytes = old.getBytes(at, count);
    out << bytes;
    return bytes;
  }

  DataExtractor old;
  DataExtractor::Cursor at{0};
  raw_string_ostream out{table};
  const std::map<std::string, SourceFile> &files;
  std::map<uint64_t, uint64_t> moves = {{0, 0}};

  int lineBase = 0;
  uint8_t lineRange = 1;
  StringRef operandCounts;
  /// By their numbers in the unit. Null for those that stay.
  std::vector<const SourceFile *> unitFiles;
};
} // namespace

template <typename T>
static MutableArrayRef<T> view(std::string &binary, uint64_t offset,
                               size_t count = 1) {
  return {reinterpret_cast<T *>(&binary[offset]), count};
}

static MutableArrayRef<Elf::Shdr> getSections(std::string &binary) {
  const Elf::Ehdr &header = view<Elf::Ehdr>(binary, 0).front();
  return view<Elf::Shdr>(binary, header.e_shoff, header.e_shnum);
}

/// Moves all that follows the section, by a multiple of any alignment there.
static void replaceSection(std::string &binary, size_t index,
                           std::string contents) {
  constexpr uint64_t kAlignment = 1024;
  Elf::Shdr &section = getSections(binary)[index];
  uint64_t start = section.sh_offset, room = section.sh_size;
  uint64_t growth = alignTo(std::max(contents.size(), room) - room, kAlignment);
  section.sh_size = contents.size();

  auto move = [&](Elf::Off &offset) {
    if (offset >= start + room)
      offset += growth;
  };
  Elf::Ehdr &header = view<Elf::Ehdr>(binary, 0).front();
  for (Elf::Shdr &other : getSections(binary))
    move(other.sh_offset);
  for (auto &segment : view<Elf::Phdr>(binary, header.e_phoff, header.e_phnum))
    move(segment.p_offset);
  move(header.e_shoff);
  move(header.e_phoff);
  contents.resize(room + growth);
  binary.replace(start, room, contents);
}

Expected<std::string> tegula::codegen::rewriteLineTable(
    std::string binary, const std::map<std::string, SourceFile> &files) {
  for (size_t index = 0; index < getSections(binary).size(); ++index) {
    ArrayRef<Elf::Shdr> sections = getSections(binary);
    const Elf::Shdr &names =
        sections[view<Elf::Ehdr>(binary, 0).front().e_shstrndx];
    auto getName = [&](const Elf::Shdr &section) {
      return StringRef(&binary[names.sh_offset + section.sh_name]);
    };
    // From sm_100 on, a cubin has a second copy of its code with a table too.
    const Elf::Shdr &section = sections[index];
    if (!is_contained({".debug_line", ".nv.merc.debug_line"}, getName(section)))
      continue;

    TableRewriter rewriter(
        StringRef(binary).substr(section.sh_offset, section.sh_size), files);
    if (Error error = rewriter.run())
      return error;
    for (const Elf::Shdr &other : sections)
      if (other.sh_info == index && getName(other).contains(".rel"))
        for (uint64_t at = 0; at < other.sh_size; at += other.sh_entsize) {
          Elf::Rel &relocation =
              view<Elf::Rel>(binary, other.sh_offset + at)[0];
          relocation.r_offset = rewriter.follow(relocation.r_offset);
        }
    replaceSection(binary, index, rewriter.table);
  }
  return binary;
}
