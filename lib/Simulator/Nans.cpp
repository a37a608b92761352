#include "Nans.h"

#include "Machine.h"

#include <cmath>

using namespace llvm;
using namespace tegula::simulator;

namespace {

/// The bits of a NaN after its quiet bit: the number of its expression in the
/// source, and which of that one's NaNs it is. Each counts from 1. A 16-bit
/// float has room only for the first, and an 8-bit float for neither.
struct Tag {
  static constexpr unsigned kSourceBits = 6, kInstanceBits = 16;
  unsigned source = 0, instance = 0;
};

struct Origin {
  SiteId site;
  Epoch epoch;
  unsigned lane;
  /// If it was loaded.
  std::optional<uint64_t> address;
  SmallVector<double, 3> operands;
};

/// The NaNs of one cluster. Any that left it would have been reported.
class Nans : public Unit {
public:
  Tag add(const Warp &warp, Origin origin);
  std::optional<Tag> read(uint64_t bits, FloatFormat format) const;
  uint64_t write(Tag tag, uint64_t bits, FloatFormat format);
  std::string describe(const Launch &launch, uint64_t bits,
                       FloatFormat format) const;

private:
  struct Source {
    const void *location;
    std::vector<Origin> origins;
    /// The first instance that lost its number, and whether another has.
    unsigned narrowed = 0;
    bool isAmbiguous = false;
  };
  std::vector<Source> sources;
  std::optional<Tag> last;
  /// Stands for the origin of every 8-bit NaN.
  std::optional<Tag> lastLost;
};

} // namespace

static bool isNan(uint64_t bits, FloatFormat format) {
  return std::isnan(format.decode(bits));
}

Tag Nans::add(const Warp &warp, Origin origin) {
  const void *location =
      findLocation(warp.launch.program.sites[origin.site].instruction);
  auto source = find_if(
      sources, [&](const Source &each) { return each.location == location; });
  if (source == sources.end()) {
    // All ones is the usual NaN, which has no origin.
    if (sources.size() + 1 == maxUIntN(Tag::kSourceBits))
      return {};
    source = sources.insert(source, {location});
  }
  Tag tag = {unsigned(source - sources.begin()) + 1};
  if (source->origins.size() < maxUIntN(Tag::kInstanceBits)) {
    source->origins.push_back(std::move(origin));
    tag.instance = source->origins.size();
  } else {
    source->isAmbiguous = true;
  }
  return *(last = tag);
}

std::optional<Tag> Nans::read(uint64_t bits, FloatFormat format) const {
  int spare = format.fractionBits - 1 - int(Tag::kSourceBits);
  if (spare < 0)
    return lastLost;
  Tag tag = {unsigned(bits >> spare & maxUIntN(Tag::kSourceBits))};
  if (spare >= int(Tag::kInstanceBits))
    tag.instance = uint16_t(bits >> (spare - Tag::kInstanceBits));
  // Some chips widen 8-bit floats by integer arithmetic.
  if (!tag.source || tag.source > sources.size() ||
      tag.instance > sources[tag.source - 1].origins.size())
    return lastLost;
  return tag;
}

uint64_t Nans::write(Tag tag, uint64_t bits, FloatFormat format) {
  int spare = format.fractionBits - 1 - int(Tag::kSourceBits);
  if (!tag.source)
    return bits;
  if (spare < 0) {
    lastLost = tag;
    return bits;
  }
  uint64_t payload = uint64_t(tag.source) << spare;
  if (spare >= int(Tag::kInstanceBits)) {
    payload |= uint64_t(tag.instance) << (spare - Tag::kInstanceBits);
  } else if (tag.instance) {
    Source &source = sources[tag.source - 1];
    source.narrowed = source.narrowed ? source.narrowed : tag.instance;
    source.isAmbiguous |= source.narrowed != tag.instance;
  }
  uint64_t quiet = uint64_t(1) << (format.fractionBits - 1);
  return (bits & -quiet) | quiet | payload;
}

std::string Nans::describe(const Launch &launch, uint64_t bits,
                           FloatFormat format) const {
  std::optional<Tag> own = read(bits, format), tag = own ? own : last;
  if (!tag)
    return "note: no operation made it and no array of floats held it: it is "
           "a constant, a bit pattern, or a value that was never set";
  const Source &source = sources[tag->source - 1];
  unsigned instance = tag->instance ? tag->instance : source.narrowed;
  const Origin &origin = source.origins[std::max(instance, 1u) - 1];
  std::string text = "it was ";
  if (!own)
    text = "it is a constant or has lost its origin; the last NaN was ";
  else if (!tag->instance && source.isAmbiguous)
    text = "it is one of several from this place, of which the first was ";
  auto operands = map_to_vector(origin.operands, [](double operand) {
    return std::isnan(operand)
               ? "a constant or undefined NaN"
               : formatv("{0}", llvm::format("%g", operand)).str();
  });
  if (origin.address)
    text += "loaded here from " + describeAddress(launch, *origin.address);
  else if (operands.empty())
    text += "made here, by a product with an infinite operand or sum";
  else
    text += "made here from " + join(operands, " and ");
  const LaunchRecord &record = launch.record;
  return record.describeSite(
      origin.site, "note",
      text + ", by " +
          record.describeActor(origin.epoch, LaneMask(1) << origin.lane));
}

uint64_t tegula::simulator::traceNan(Warp &warp, unsigned lane, uint64_t result,
                                     FloatFormat format,
                                     ArrayRef<uint64_t> operands,
                                     FloatFormat operandFormat) {
  if (!isNan(result, format))
    return result;
  Nans &nans = warp.cluster.get<Nans>();
  Origin origin = {warp.site, warp.now(), lane};
  for (uint64_t operand : operands) {
    if (isNan(operand, operandFormat))
      if (std::optional<Tag> tag = nans.read(operand, operandFormat))
        return nans.write(*tag, result, format);
    origin.operands.push_back(operandFormat.decode(operand));
  }
  return nans.write(nans.add(warp, std::move(origin)), result, format);
}

/// The host's arithmetic passes an operand's bits on.
uint64_t tegula::simulator::traceNanOfProduct(Warp &warp, unsigned lane,
                                              uint64_t result,
                                              FloatFormat format,
                                              double exact) {
  if (!std::isnan(exact))
    return result;
  Nans &nans = warp.cluster.get<Nans>();
  std::optional<Tag> tag = nans.read(bit_cast<uint64_t>(exact), kF64);
  return nans.write(tag ? *tag : nans.add(warp, {warp.site, warp.now(), lane}),
                    result, format);
}

/// Calls `visit(offset, bits, format)` for each NaN of `value`.
template <typename Visit>
static void forEachNan(const Launch &launch, const Place &place,
                       const void *value, Visit visit) {
  const Array *array = findArray(launch, place.address);
  std::optional<FloatFormat> format =
      array ? findFloatFormat(array->type) : std::nullopt;
  if (!format)
    return;
  unsigned size = format->getWidth() / 8;
  for (unsigned at = -place.address % size; at + size <= place.size;
       at += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte *>(value) + at, size);
    if (isNan(bits, *format))
      visit(at, bits, *format);
  }
}

void tegula::simulator::markLoadedNans(Warp &warp, unsigned lane,
                                       const Place &place, void *value) {
  forEachNan(warp.launch, place, value,
             [&](unsigned at, uint64_t bits, FloatFormat format) {
               Nans &nans = warp.cluster.get<Nans>();
               Origin origin = {warp.site, warp.now(), lane,
                                place.address + at};
               bits = nans.write(nans.add(warp, origin), bits, format);
               std::memcpy(static_cast<std::byte *>(value) + at, &bits,
                           format.getWidth() / 8);
             });
}

void tegula::simulator::refuseStoredNans(Warp &warp, unsigned lane,
                                         const Place &place,
                                         const void *value) {
  const Launch &launch = warp.launch;
  forEachNan(launch, place, value,
             [&](unsigned at, uint64_t bits, FloatFormat format) {
               std::string target = describeAddress(launch, place.address + at);
               throw Fault{
                   warp.describeError(lane, "a NaN is stored to " + target) +
                   "\n" +
                   warp.cluster.get<Nans>().describe(launch, bits, format)};
             });
}
