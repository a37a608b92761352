// The simulated address space, and checked accesses to it.
//
// The top 16 bits of an address name its region. Each pointer argument is a
// region of its own, so a pointer remembers its argument through any arithmetic
// and a bounds check is one comparison. Turning it into an integer drops that.

#ifndef TEGULA_SIMULATOR_MEMORY_H
#define TEGULA_SIMULATOR_MEMORY_H

#include "Races.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tegula::simulator {

class Block;
class Launch;
struct Array;

enum class Region : uint16_t {
  /// A plain host address.
  Host,
  Shared,
  Local,
  /// The module's variables and the parameters passed by value.
  Data,
  FirstArgument = 16,
};

constexpr unsigned kRegionShift = 48;

constexpr uint64_t makeAddress(Region region, uint64_t offset) {
  return (uint64_t(region) << kRegionShift) + offset;
}
constexpr Region getRegion(uint64_t address) {
  return Region(address >> kRegionShift);
}
constexpr uint64_t getOffset(uint64_t address) {
  return address & ((uint64_t(1) << kRegionShift) - 1);
}
constexpr uint64_t makeArgumentAddress(unsigned argument, uint64_t host) {
  return makeAddress(Region(unsigned(Region::FirstArgument) + argument), host);
}

/// A shared address holds the block's rank in its cluster above these bits.
constexpr unsigned kRankShift = 24;
/// The first shared address of a block. Lower ones are reserved.
constexpr unsigned kSharedOrigin = 1024;

constexpr unsigned getRank(uint64_t address) {
  return uint8_t(address >> kRankShift);
}
constexpr uint64_t withRank(uint64_t address, uint8_t rank) {
  return address ^ uint64_t(getRank(address) ^ rank) << kRankShift;
}

/// A range of memory that may be accessed.
struct Place {
  uint64_t address;
  std::byte *host;
  unsigned size;
  /// Null where races are not looked for.
  Shadow *shadow = nullptr;
  uint64_t shadowKey = 0;
  /// The owner, if this is shared memory.
  Block *block = nullptr;
};

enum class Intent : uint8_t { Read, Write };

/// Fails the launch if the range is misaligned or out of bounds.
Place locate(Warp &warp, unsigned lane, uint64_t address, unsigned size,
             unsigned alignment, Intent intent);

/// Null unless the address came from a pointer argument.
const Array *findArray(const Launch &launch, uint64_t address);
/// The same place in another rank's copy of symmetric memory.
uint64_t findPeerCopy(Warp &warp, unsigned lane, uint64_t address,
                      unsigned rank);
/// The address in one of the copies behind a multicast address, counted from
/// zero. After the last it is zero.
uint64_t findMulticastCopy(Warp &warp, unsigned lane, uint64_t address,
                           unsigned number);

/// Such as "element 12 of `x`".
std::string describeAddress(const Launch &launch, uint64_t address);

struct Ordering {
  /// Also the scope of a fence.
  Access::Atomicity atomicity = Access::Atomicity::None;
  bool acquires = false;
  bool releases = false;
};

void load(Warp &warp, unsigned lane, const Place &place, void *value,
          Ordering ordering = {});
void store(Warp &warp, unsigned lane, const Place &place, const void *value,
           Ordering ordering = {});
void storeAsync(Warp &warp, unsigned lane, const Place &place,
                const void *value, const Manner &manner);
/// Replaces at most 8 bytes by a function of them, and returns the old value.
uint64_t update(Warp &warp, unsigned lane, const Place &place,
                Ordering ordering, llvm::function_ref<uint64_t(uint64_t)> next);
/// Makes the relaxed atomics and barriers around it acquire or release.
void fence(Warp &warp, Ordering ordering);
/// A fence that concerns only the lanes of one warp.
void fenceLanes(Warp &warp, Ordering ordering);

/// Asks the operating system which pages may be touched, without touching them.
class PageProbe {
public:
  PageProbe() = default;
  PageProbe(const PageProbe &) = delete;
  ~PageProbe();
  bool allows(uint64_t address, Intent intent);

private:
  int pipeEnds[2] = {-1, -1};
  llvm::DenseSet<uint64_t> allowed[2];
};

} // namespace tegula::simulator

#endif
