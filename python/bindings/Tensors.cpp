// A plain tensor is read through torch's stable C interface, with no call into
// Python. A subclass may have its own idea of `data_ptr`, so it is asked.

#include "Tensors.h"

#include "Arguments.h"

#include <bit>
#include <dlfcn.h>

using namespace tegula;
using namespace tegula::python;

static int64_t ask(py::handle object, py::handle method) {
  return toInteger(
      checked(PyObject_CallMethodNoArgs(object.ptr(), method.ptr())));
}

namespace {

/// torch/csrc/inductor/aoti_torch/c/shim.h. Each getter returns zero if it
/// succeeds, and takes the address of an `at::Tensor`.
class StableInterface {
public:
  /// Null if this torch does not have it.
  static StableInterface *get() {
    static StableInterface *found = nullptr;
    static bool hasLooked = false;
    if (!std::exchange(hasLooked, true)) {
      auto candidate = std::make_unique<StableInterface>();
      found = candidate->isComplete ? candidate.release() : nullptr;
    }
    return found;
  }

  /// An `at::Tensor` is one pointer, and so is its storage. Where they lie
  /// differs between versions, so they are looked for in a tensor.
  StableInterface() {
    auto [tensor, implementation, storage] =
        py::module_::import("tegula.runtime._launch.arguments")
            .attr("make_probe")()
            .cast<std::tuple<py::object, uintptr_t, uintptr_t>>();
    auto locate = [&](const void *object, uintptr_t word) {
      const auto *words = static_cast<const uintptr_t *>(object);
      ptrdiff_t index = std::find(words, words + kWordsSearched, word) - words;
      isComplete &= index < kWordsSearched;
      return index;
    };
    tensorAt = locate(tensor.ptr(), implementation);
    storageAt = locate(std::bit_cast<const void *>(implementation), storage);
  }

  bool read(py::handle tensor, TensorFacts &facts) {
    const Words *handle = getHandle(tensor);
    // The interface would print a stack trace for a tensor without a storage.
    if (!(*handle)[storageAt])
      return false;
    int64_t skipped = 0, bytes = 0;
    int32_t deviceType = 0;
    const ElementType *type = findElementType(tensor);
    if (!type || getAddress(handle, &facts.address) ||
        getStorageOffset(handle, &skipped) || getStorageBytes(handle, &bytes) ||
        getDeviceType(handle, &deviceType) ||
        (deviceType == kCuda && getDevice(handle, &facts.device)))
      return false;
    int64_t begin = facts.address - skipped * type->bytes;
    facts.storage = {begin, begin + bytes};
    facts.elementType = type->object;
    // A tensor that is being traced has elements, and nowhere to keep them.
    if (int64_t count = 0; begin <= 0 && bytes)
      if (getCount(handle, &count) || count)
        facts.device = -1;
    return true;
  }

  struct ElementType {
    py::object object;
    int64_t bytes = 0;
  };

  const ElementType *findElementType(py::handle tensor) {
    int32_t code = 0;
    if (getElementType(getHandle(tensor), &code))
      return nullptr;
    ElementType &type = elementTypes[uint8_t(code)];
    if (!type.object) {
      py::object object = tensor.attr("dtype");
      type = {object, toInteger(object.attr("itemsize"))};
    }
    return &type;
  }

private:
  static constexpr int32_t kCuda = 1; // With ROCm too.

  static constexpr ptrdiff_t kWordsSearched = 5;
  using Words = const uintptr_t *;

  const Words *getHandle(py::handle tensor) const {
    return reinterpret_cast<const Words *>(tensor.ptr()) + tensorAt;
  }

  template <typename T>
  using Getter = int32_t (*)(const Words *, T *);

  template <typename T>
  Getter<T> find(const char *symbol) {
    void *function = library ? dlsym(library, symbol) : nullptr;
    isComplete &= function != nullptr;
    return reinterpret_cast<Getter<T>>(function);
  }

  bool isComplete = true;
  ptrdiff_t tensorAt = 0, storageAt = 0;
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  Getter<int64_t> getAddress = find<int64_t>("aoti_torch_get_data_ptr");
  Getter<int64_t> getCount = find<int64_t>("aoti_torch_get_numel");
  Getter<int64_t> getStorageOffset =
      find<int64_t>("aoti_torch_get_storage_offset");
  Getter<int64_t> getStorageBytes =
      find<int64_t>("aoti_torch_get_storage_size");
  Getter<int32_t> getElementType = find<int32_t>("aoti_torch_get_dtype");
  Getter<int32_t> getDeviceType = find<int32_t>("aoti_torch_get_device_type");
  Getter<int32_t> getDevice = find<int32_t>("aoti_torch_get_device_index");
  std::array<ElementType, 256> elementTypes;
};

} // namespace

TensorFacts python::readTensor(py::handle tensor, bool isPlain) {
  TensorFacts facts;
  StableInterface *torch = isPlain ? StableInterface::get() : nullptr;
  if (!torch || !torch->read(tensor, facts))
    facts = {.address = ask(tensor, "data_ptr"_interned),
             .device = static_cast<int>(ask(tensor, "get_device"_interned)),
             .elementType = getAttribute(tensor, "dtype"_interned)};
  if (!facts.address) // An empty view reaches nothing of its storage.
    facts.storage = {0, 0};
  return facts;
}

py::object python::readElementType(py::handle tensor, bool isPlain) {
  if (auto *torch = isPlain ? StableInterface::get() : nullptr)
    if (const auto *type = torch->findElementType(tensor))
      return type->object;
  return getAttribute(tensor, "dtype"_interned);
}

Storage python::readStorage(py::handle tensor) {
  py::object storage = checked(PyObject_CallMethodNoArgs(
      tensor.ptr(), ("untyped_storage"_interned).ptr()));
  int64_t begin = ask(storage, "data_ptr"_interned);
  return {begin, begin + ask(storage, "nbytes"_interned)};
}
