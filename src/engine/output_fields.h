// The one list of a descriptor's fields, for JSON and for bindings.
#pragma once

#include "ingot/outputs.h"

namespace ingot::engine {

/// Calls `visit(name, field)` in the order of declaration. `Desc` may be const.
template <class Desc, class Visit>
void for_each_output_field(Desc& desc, Visit visit) {
  visit("logical_index", desc.logical_index);
  visit("logical_name", desc.logical_name);
  visit("backend_output_index", desc.backend_output_index);
  visit("backend_name", desc.backend_name);
  visit("physical_index", desc.physical_index);
  visit("segment_name", desc.segment_name);
  visit("memory_index", desc.memory_index);
  visit("route_slot", desc.route_slot);
  visit("logical_name_id", desc.logical_name_id);
  visit("backend_name_id", desc.backend_name_id);
  visit("segment_name_id", desc.segment_name_id);
  visit("byte_offset", desc.byte_offset);
  visit("size_bytes", desc.size_bytes);
  visit("shape", desc.shape);
  visit("stride_bytes", desc.stride_bytes);
  visit("dtype", desc.dtype);
  visit("layout", desc.layout);
  visit("has_quant", desc.has_quant);
  visit("quant_granularity", desc.quant_granularity);
  visit("quant_axis", desc.quant_axis);
  visit("quant_scales", desc.quant_scales);
  visit("quant_zero_points", desc.quant_zero_points);
}

/// The bytes that a view reaches, counted from its element [0, ..., 0]. Both are 0 if it is empty.
struct ByteSpan {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};
/// Throws if they overflow.
ByteSpan span_of(const LogicalOutputDesc& desc, DType dtype);

}  // namespace ingot::engine
