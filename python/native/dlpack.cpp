// Other libraries' tensors, on the host or a GPU, through the DLPack protocol.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/fail.h"
#include "convert.h"

namespace ingot::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;

/// DLPack's number for the default stream, whose handle is zero, and its request for no ordering.
constexpr std::intptr_t kDefaultStream = 1;
constexpr std::intptr_t kNoStream = -1;

struct DlpackType {
  DType dtype;
  Code code;
};
constexpr std::array<DlpackType, 18> kDlpackTypes = {{
    {DType::kFloat32, Code::Float},
    {DType::kFloat16, Code::Float},
    {DType::kFloat64, Code::Float},
    {DType::kBfloat16, Code::Bfloat},
    {DType::kInt64, Code::Int},
    {DType::kInt32, Code::Int},
    {DType::kInt16, Code::Int},
    {DType::kInt8, Code::Int},
    {DType::kUint64, Code::UInt},
    {DType::kUint32, Code::UInt},
    {DType::kUint16, Code::UInt},
    {DType::kUint8, Code::UInt},
    {DType::kBool, Code::Bool},
    {DType::kFloat8E4m3fn, Code::Float8_E4M3FN},
    {DType::kFloat8E4m3fnuz, Code::Float8_E4M3FNUZ},
    {DType::kFloat8E5m2, Code::Float8_E5M2},
    {DType::kFloat8E5m2fnuz, Code::Float8_E5M2FNUZ},
    {DType::kFloat8E8m0fnu, Code::Float8_E8M0FNU},
}};

nb::dlpack::dtype encode(const DlpackType& type) {
  return {static_cast<std::uint8_t>(type.code), static_cast<std::uint8_t>(8 * size_of(type.dtype)),
          1};
}

bool is_gpu(int device_type) {
  return device_type == nb::device::cuda::value || device_type == nb::device::cuda_managed::value;
}

bool is_host(int device_type) {
  return device_type == nb::device::cpu::value || device_type == nb::device::cuda_host::value;
}

int device_type_of(const Tensor& tensor) {
  const bool on_host = tensor.device().kind == Device::Kind::kCpu;
  return on_host ? nb::device::cpu::value : nb::device::cuda::value;
}

/// Whoever passes a bare capsule has made it ready for the stream.
nb::object request_capsule(nb::handle object, Stream stream) {
  if (nb::isinstance<nb::capsule>(object)) return nb::borrow(object);
  const int device_type = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
  nb::object consumer = nb::none();
  if (is_gpu(device_type)) consumer = nb::int_(stream == 0 ? kDefaultStream : stream);
  const nb::object method = object.attr("__dlpack__");
  try {
    return method("stream"_a = consumer, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method("stream"_a = consumer);  // a producer from before DLPack 1.0
}

using Array = nb::ndarray<nb::ro>;

Array import_array(const std::string& name, nb::handle object, Role role, Stream stream) try {
  const nb::object capsule = request_capsule(object, stream);
  if (role == Role::kInput) return nb::cast<Array>(capsule, false);
  return Array(nb::cast<nb::ndarray<>>(capsule, false));
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  fail(ErrorCode::kInvalidValue, "{} '{}' cannot be shared through DLPack: {}", name_of(role), name,
       nb::str(error.value()).c_str());
} catch (const nb::cast_error&) {
  fail(ErrorCode::kInvalidValue, "{} '{}' is not a {}DLPack tensor", name_of(role), name,
       role == Role::kOutput ? "writable " : "");
}

nb::object export_array(const Tensor& tensor) {
  const auto* type = std::ranges::find(kDlpackTypes, tensor.dtype(), &DlpackType::dtype);
  if (type == kDlpackTypes.end()) {
    throw nb::buffer_error(
        fmt::format("DLPack cannot share {}; call numpy()", name_of(tensor.dtype())).c_str());
  }
  const std::vector<std::int64_t> sizes = tensor.shape();
  const std::vector<std::size_t> shape(sizes.begin(), sizes.end());
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::cast(nb::ndarray<nb::array_api>(tensor.memory().get(), shape.size(), shape.data(),
                                             owner, nullptr, encode(*type), device_type_of(tensor),
                                             tensor.device().index));
}

}  // namespace

NamedTensor from_dlpack(std::string name, nb::handle object, Role role, Stream stream) {
  const auto array = std::make_shared<Array>(import_array(name, object, role, stream));
  const auto* type = std::ranges::find(kDlpackTypes, array->dtype(), encode);
  if (type == kDlpackTypes.end()) {
    fail(ErrorCode::kInvalidValue,
         "{} '{}' has DLPack type code {} with {} bits; expected floats, integers or bools",
         name_of(role), name, array->dtype().code, array->dtype().bits);
  }
  Device device;
  if (is_gpu(array->device_type())) {
    device = {Device::Kind::kCuda, array->device_id()};
  } else if (!is_host(array->device_type())) {
    fail(ErrorCode::kInvalidValue, "{} '{}' is on DLPack device type {}; expected the CPU or CUDA",
         name_of(role), name, array->device_type());
  }
  const std::shared_ptr<void> memory(array, const_cast<void*>(array->data()));
  const std::size_t rank = array->ndim();
  return {std::move(name),
          Tensor(type->dtype, {array->shape_ptr(), array->shape_ptr() + rank}, memory, device),
          {array->stride_ptr(), array->stride_ptr() + rank}};
}

nb::object to_dlpack(const Tensor& tensor, nb::handle stream, nb::handle max_version,
                     nb::handle dl_device, nb::handle copy) {
  const bool on_gpu = tensor.device().kind != Device::Kind::kCpu;
  const bool wants_host =
      !dl_device.is_none() && nb::cast<int>(nb::int_(dl_device[0])) == nb::device::cpu::value;
  nb::object copy_request = nb::borrow(copy);
  Tensor shared = tensor;
  if (on_gpu ? wants_host && !copy.is(Py_False) : copy.is(Py_True)) {
    copy_request = nb::none();
    const nb::gil_scoped_release unlocked;
    shared = on_gpu ? to_host(tensor) : densify(strided(tensor));
  } else if (on_gpu) {
    const auto consumer = stream.is_none() ? kDefaultStream : nb::cast<std::intptr_t>(stream);
    if (consumer != kNoStream) share_with_stream(tensor, consumer == kDefaultStream ? 0 : consumer);
  }
  return export_array(shared).attr("__dlpack__")(
      "max_version"_a = max_version, "dl_device"_a = dl_device, "copy"_a = copy_request);
}

nb::tuple dlpack_device(const Tensor& tensor) {
  return nb::make_tuple(device_type_of(tensor), tensor.device().index);
}

}  // namespace ingot::python
