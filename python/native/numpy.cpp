// NumPy arrays, through NumPy's C interface: it is several times quicker than the buffer protocol
// or DLPack, and it alone describes every array, whatever its type or byte order.
#include "convert.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/fail.h"

namespace ingot::python {
namespace {

struct NumpyType {
  DType dtype;
  int number;
};
constexpr std::array<NumpyType, 14> kNumpyTypes = {{
    {DType::kFloat32, NPY_FLOAT32},
    {DType::kInt64, NPY_INT64},
    {DType::kFloat16, NPY_FLOAT16},
    {DType::kFloat64, NPY_FLOAT64},
    {DType::kInt32, NPY_INT32},
    {DType::kBool, NPY_BOOL},
    {DType::kInt8, NPY_INT8},
    {DType::kInt16, NPY_INT16},
    {DType::kUint8, NPY_UINT8},
    {DType::kUint16, NPY_UINT16},
    {DType::kUint32, NPY_UINT32},
    {DType::kUint64, NPY_UINT64},
    {DType::kInt64, NPY_LONGLONG},
    {DType::kUint64, NPY_ULONGLONG},
}};

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object checked(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

std::vector<std::int64_t> shape_of(nb::handle array) {
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  return {sizes, sizes + PyArray_NDIM(as_array(array))};
}

/// ml_dtypes keeps these in the low bits of a byte, and Ingot as whole bytes.
const char* whole_byte_type(DType dtype) {
  if (dtype == DType::kInt4 || dtype == DType::kInt2) return "int8";
  if (dtype == DType::kUint4 || dtype == DType::kUint2) return "uint8";
  return nullptr;
}

DType dtype_of(const std::string& name, nb::handle array, Role role) {
  const int number = PyArray_TYPE(as_array(array));
  const auto* known = std::ranges::find(kNumpyTypes, number, &NumpyType::number);
  if (known != kNumpyTypes.end()) return known->dtype;
  const std::string_view text_kinds = "OSTU";
  if (text_kinds.find(PyArray_DESCR(as_array(array))->kind) != std::string_view::npos) {
    return DType::kString;
  }
  const nb::str type_name(array.attr("dtype").attr("name"));
  try {
    return parse_dtype(type_name.c_str());
  } catch (const Error&) {
    fail(ErrorCode::kInvalidValue, "{} '{}' has type {}; expected floats, integers, bools or text",
         name_of(role), name, type_name.c_str());
  }
}

Tensor read_strings(const std::string& name, nb::handle array) {
  Tensor tensor(DType::kString, shape_of(array));
  auto next = elements<std::string>(tensor).begin();
  const nb::object items = array.attr("ravel")().attr("tolist")();
  for (const nb::handle item : items) {
    const bool is_text = nb::isinstance<nb::str>(item);
    if (!is_text && !nb::isinstance<nb::bytes>(item)) {
      fail(ErrorCode::kInvalidValue,
           "input '{}' holds an object of type {}; expected an array of numbers or of text", name,
           nb::inst_name(item).c_str());
    }
    const auto bytes = nb::borrow<nb::bytes>(is_text ? item.attr("encode")() : nb::borrow(item));
    (next++)->assign(bytes.c_str(), bytes.size());
  }
  return tensor;
}

nb::object write_strings(const Tensor& tensor) {
  const nb::tuple texts = tuple_of(elements<std::string>(tensor), to_str);
  const nb::tuple shape = tuple_of(tensor.shape(), [](std::int64_t size) { return size; });
  return nb::module_::import_("numpy").attr("array")(texts, "O").attr("reshape")(shape);
}

/// Dense, aligned and in this machine's byte order.
nb::object plain_array(const std::string& name, nb::handle object, Role role) {
  if (role == Role::kOutput) {
    if (is_numpy(object) && PyArray_ISCARRAY(as_array(object))) return nb::borrow(object);
    fail(ErrorCode::kInvalidValue,
         "the memory for output '{}' must be a writable, contiguous, row-major array", name);
  }
  if (is_numpy(object) && PyArray_ISCARRAY_RO(as_array(object))) return nb::borrow(object);
  constexpr int kFlags = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  try {
    return checked(PyArray_CheckFromAny(object.ptr(), nullptr, 0, 0, kFlags, nullptr));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorCode::kInvalidValue, "input '{}' is not an array: {}", name,
         nb::str(error.value()).c_str());
  }
}

std::shared_ptr<void> share_elements(const nb::object& array) {
  return share_memory(PyArray_DATA(as_array(array)), array);
}

/// A new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  const auto* known = std::ranges::find(kNumpyTypes, dtype, &NumpyType::dtype);
  if (known != kNumpyTypes.end()) return PyArray_DescrFromType(known->number);
  const nb::object type = nb::module_::import_("ml_dtypes").attr(name_of(dtype).c_str());
  PyArray_Descr* descriptor = nullptr;
  if (!PyArray_DescrConverter(type.ptr(), &descriptor)) throw nb::python_error();
  return descriptor;
}

nb::object view_as(const Tensor& tensor, DType dtype) {
  const std::vector<std::int64_t> shape = tensor.shape();
  void* first = tensor.element_count() == 0 ? nullptr : bytes_of(tensor);
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(dtype), tensor.rank(), shape.data(),
                                   nullptr, first, first ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (!first) return array;
  nb::capsule owner(new std::shared_ptr<void>(tensor.memory()), [](void* memory) noexcept {
    delete static_cast<std::shared_ptr<void>*>(memory);
  });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr())) throw nb::python_error();
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

// The last owner may be a thread that does not hold the GIL.
std::shared_ptr<void> share_memory(void* first, nb::object owner) {
  return {first, [held = owner.release()](void*) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            held.dec_ref();
          }};
}

bool is_numpy(nb::handle object) { return PyArray_Check(object.ptr()); }

NamedTensor from_numpy(std::string name, nb::handle object, Role role) {
  nb::object array = plain_array(name, object, role);
  const DType dtype = dtype_of(name, array, role);
  if (role == Role::kOutput && (dtype == DType::kString || whole_byte_type(dtype))) {
    fail(ErrorCode::kInvalidValue, "output '{}' cannot be written to an array of type {}", name,
         name_of(dtype));
  }
  if (dtype == DType::kString) return {name, read_strings(name, array)};
  if (const char* whole = whole_byte_type(dtype)) array = array.attr("astype")(whole);
  std::vector<std::int64_t> shape = shape_of(array);
  return {std::move(name), Tensor(dtype, std::move(shape), share_elements(array), {})};
}

nb::object to_numpy(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return write_strings(tensor);
  const char* whole = whole_byte_type(dtype);
  if (!whole) return view_as(tensor, dtype);
  const nb::object narrow = nb::steal(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
  return view_as(tensor, parse_dtype(whole)).attr("astype")(narrow);
}

}  // namespace ingot::python
