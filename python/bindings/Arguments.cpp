#include "Arguments.h"

#include "Tensors.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace tegula;
using namespace tegula::python;

struct python::ScalarType {
  std::string_view name;
  unsigned bits;
  bool isSigned = false;
  const llvm::fltSemantics *floatFormat = nullptr;
  py::handle entry = PyUnicode_InternFromString(std::string(name).c_str());
};

const ScalarType *python::findScalarType(std::string_view name) {
  using llvm::APFloat;
  static const ScalarType types[] = {
      {"i1", 1},
      {"i8", 8, true},
      {"i16", 16, true},
      {"i32", 32, true},
      {"i64", 64, true},
      {"u8", 8},
      {"u16", 16},
      {"u32", 32},
      {"u64", 64},
      {"address", 64},
      {"fp16", 16, true, &APFloat::IEEEhalf()},
      {"bf16", 16, true, &APFloat::BFloat()},
      {"fp32", 32, true, &APFloat::IEEEsingle()},
      {"fp64", 64, true, &APFloat::IEEEdouble()},
  };
  const ScalarType *type = std::ranges::find(types, name, &ScalarType::name);
  return type == std::end(types) ? nullptr : type;
}

py::object python::getAttribute(py::handle object, py::handle name) {
  return checked(PyObject_GetAttr(object.ptr(), name.ptr()));
}

static py::object keep(py::handle object) {
  return py::reinterpret_borrow<py::object>(object);
}

int64_t python::toInteger(py::handle number) {
  int64_t value = PyLong_AsLong(number.ptr());
  if (value == -1 && PyErr_Occurred())
    throw py::error_already_set();
  return value;
}

/// The Python half of this file.
static py::object getHelper(const char *name) {
  return py::module_::import("tegula.runtime._launch.arguments").attr(name);
}

static ArgumentKind getKind(py::handle object) {
  static PyObject *kinds = PyDict_New();
  // `kinds` keeps the class alive, so no other can take its address.
  static std::pair<py::handle, ArgumentKind> last;
  py::handle type = py::type::handle_of(object);
  if (type.is(last.first))
    return last.second;
  py::handle kind = PyDict_GetItem(kinds, type.ptr());
  if (!kind) {
    py::object answer = getHelper("classify")(type);
    kind = PyDict_SetDefault(kinds, type.ptr(), answer.ptr());
  }
  last = {type, static_cast<ArgumentKind>(toInteger(kind))};
  return last.second;
}

py::object python::findElementType(py::handle object) {
  if (ArgumentKind kind = getKind(object); kind <= ArgumentKind::Tensor)
    return readElementType(object, kind == ArgumentKind::PlainTensor);
  return py::getattr(object, "dtype"_interned, py::handle());
}

/// The tuple of `head`, then of what `convert` makes of each of `elements`.
static py::object
makeEntry(std::initializer_list<py::handle> head, py::handle elements,
          llvm::function_ref<py::object(py::handle)> convert) {
  py::tuple items = keep(elements);
  py::tuple entry(head.size() + items.size());
  Py_ssize_t index = 0;
  for (py::handle item : head)
    PyTuple_SET_ITEM(entry.ptr(), index++, item.inc_ref().ptr());
  if (Py_EnterRecursiveCall(" in a kernel's argument"))
    throw py::error_already_set();
  llvm::scope_exit leave(Py_LeaveRecursiveCall);
  for (py::handle item : items)
    PyTuple_SET_ITEM(entry.ptr(), index++, convert(item).release().ptr());
  return std::move(entry);
}

void ArgumentReader::fail(PyObject *errorClass,
                          const std::string &problem) const {
  py::set_error(errorClass,
                ("argument `" + slot->name + "` " + problem).c_str());
  throw py::error_already_set();
}

std::optional<int> ArgumentReader::getCommonDevice() const {
  return device < 0 || devicesDiffer ? std::nullopt : std::optional(device);
}

py::object ArgumentReader::read(py::handle argument, const Slot &slot) {
  this->slot = &slot;
  return slot.isConstexpr ? readConstant(argument) : readValue(argument);
}

py::object ArgumentReader::readConstant(py::handle argument) {
  PyObject *object = argument.ptr();
  if (object == Py_None || PyLong_CheckExact(object))
    return keep(argument);
  py::handle type = py::type::handle_of(argument);
  if (PyBool_Check(object)) {
    static py::handle entries[] = {py::make_tuple(type, false).release(),
                                   py::make_tuple(type, true).release()};
    return keep(entries[object == Py_True]);
  }
  auto recurse = [&](py::handle item) { return readConstant(item); };
  if (PyTuple_Check(object) || PyList_Check(object))
    return makeEntry({type}, argument, recurse);
  if (PyDict_Check(object))
    return makeEntry({type}, checked(PyDict_Items(object)), recurse);
  // By its bits, so that 0.0 and -0.0 differ and a NaN equals itself.
  if (PyFloat_Check(object))
    return py::make_tuple(type,
                          std::bit_cast<int64_t>(PyFloat_AsDouble(object)));

  ArgumentKind kind = getKind(argument);
  if (kind == ArgumentKind::Constexpr)
    return readConstant(getAttribute(argument, "value"_interned));
  if (kind == ArgumentKind::Number)
    return readConstant(py::float_(keep(argument)));
  if (kind <= ArgumentKind::Tensor ||
      Py_TYPE(object)->tp_hash == PyObject_HashNotImplemented)
    fail(PyExc_TypeError,
         std::string("must be a constant, but is a ") +
             Py_TYPE(object)->tp_name +
             ", which can change\nhelp: pass a number, string, type or tuple");
  return checked(PyTuple_Pack(2, type.ptr(), object));
}

py::object ArgumentReader::readValue(py::handle argument) {
  PyObject *object = argument.ptr();
  if (PyLong_Check(object) || PyFloat_CheckExact(object))
    return readNumber(argument);

  switch (ArgumentKind kind = getKind(argument)) {
  case ArgumentKind::PlainTensor:
  case ArgumentKind::Tensor:
    return addTensor(argument, kind == ArgumentKind::PlainTensor);
  case ArgumentKind::Array:
    addPointer(argument, toInteger(argument.attr("address")), {}, -1);
    return argument.attr("dtype");
  case ArgumentKind::Tuple:
    return makeEntry({"tuple"_interned, py::type::handle_of(argument)},
                     argument,
                     [&](py::handle item) { return readValue(item); });
  case ArgumentKind::Descriptor:
    return readDescriptor(argument);
  case ArgumentKind::Number:
  case ArgumentKind::Foreign:
    return readValue(getHelper("adapt")(argument, slot->name));
  default:
    return readConstant(argument);
  }
}

py::object ArgumentReader::readNumber(py::handle number) {
  static const ScalarType &boolean = *findScalarType("i1");
  static const ScalarType &int32 = *findScalarType("i32");
  static const ScalarType &int64 = *findScalarType("i64");
  static const ScalarType &uint64 = *findScalarType("u64");
  static const ScalarType &float32 = *findScalarType("fp32");
  if (slot->type)
    return readScalar(number, *slot->type);
  if (PyBool_Check(number.ptr()))
    return readScalar(number, boolean);
  if (!PyLong_Check(number.ptr()))
    return readScalar(number, float32);
  int overflow = 0;
  int64_t value = PyLong_AsLongAndOverflow(number.ptr(), &overflow);
  if (value == 1 && slot->specializes)
    return py::int_(1);
  if (overflow)
    return readScalar(number, overflow > 0 ? uint64 : int64);
  values.arguments.push_back(value);
  return keep((llvm::isInt<32>(value) ? int32 : int64).entry);
}

static int64_t getFloatBits(double value, const ScalarType &type) {
  if (type.bits == 32)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  llvm::APFloat converted(value);
  bool isInexact = false;
  converted.convert(*type.floatFormat, llvm::APFloat::rmNearestTiesToEven,
                    &isInexact);
  return static_cast<int64_t>(converted.bitcastToAPInt().getZExtValue());
}

py::object ArgumentReader::readScalar(py::handle number,
                                      const ScalarType &type) {
  int64_t bits = 0;
  bool fits = true;
  if (type.floatFormat) {
    bits = getFloatBits(PyFloat_AsDouble(number.ptr()), type);
  } else if (type.bits == 1) {
    bits = PyObject_IsTrue(number.ptr());
  } else {
    bits = type.isSigned
               ? PyLong_AsLongLong(number.ptr())
               : static_cast<int64_t>(PyLong_AsUnsignedLongLong(number.ptr()));
    fits = type.isSigned ? llvm::isIntN(type.bits, bits)
                         : llvm::isUIntN(type.bits, bits);
    bits = llvm::SignExtend64(bits, type.bits);
  }
  if (!fits || PyErr_Occurred()) {
    PyErr_Clear();
    fail(PyLong_Check(number.ptr()) ? PyExc_OverflowError : PyExc_TypeError,
         "is " + std::string(py::repr(number)) + ", which does not fit " +
             std::string(type.name) +
             "\nhelp: annotate the parameter with a type that holds it");
  }
  values.arguments.push_back(bits);
  return keep(type.entry);
}

py::object ArgumentReader::addTensor(py::handle tensor, bool isPlain) {
  try {
    TensorFacts facts = readTensor(tensor, isPlain);
    addPointer(tensor, facts.address, facts.storage, facts.device);
    return std::move(facts.elementType);
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_RuntimeError))
      throw;
    fail(PyExc_TypeError,
         "has no plain memory: " + std::string(py::str(error.value())) +
             "\nhelp: pass a dense tensor, or a sparse one's values and "
             "indices; under torch.func, launch from a custom operator");
  }
}

void ArgumentReader::addPointer(py::handle array, int64_t address,
                                Storage storage, int arrayDevice) {
  devicesDiffer |= !pointers.empty() && arrayDevice != device;
  device = arrayDevice;
  pointers.push_back({static_cast<unsigned>(values.arguments.size()), slot,
                      keep(array), storage});
  values.arguments.push_back(address);
}

py::object ArgumentReader::readDescriptor(py::handle descriptor) {
  py::tuple shape = getAttribute(descriptor, "shape"_interned);
  py::tuple strides = getAttribute(descriptor, "strides"_interned);
  py::tuple block = getAttribute(descriptor, "block_shape"_interned);
  size_t numPointers = pointers.size();
  py::object dtype = readValue(getAttribute(descriptor, "base"_interned));
  if (pointers.size() != numPointers + 1 || shape.empty() ||
      strides.size() != shape.size() || block.size() != shape.size())
    fail(PyExc_ValueError, "needs an array as its base, and a shape, strides "
                           "and block shape of one length");

  for (py::handle item : shape) {
    int64_t extent = toInteger(item);
    if (!llvm::isUInt<31>(extent))
      fail(PyExc_ValueError, "has the extent " + std::to_string(extent) +
                                 ", but a descriptor takes 0 to 2^31 - 1");
    values.arguments.push_back(extent);
  }
  for (py::handle stride : strides)
    values.arguments.push_back(toInteger(stride));
  if (values.arguments.back() != 1)
    fail(PyExc_ValueError, "needs a last stride of 1, got " +
                               std::to_string(values.arguments.back()));
  values.arguments.pop_back();

  return makeEntry(
      {"descriptor"_interned, dtype,
       getAttribute(descriptor, "padding"_interned),
       getAttribute(descriptor, "round_f32_to_tf32"_interned)},
      block, [](py::handle extent) { return py::int_(toInteger(extent)); });
}
