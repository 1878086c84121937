#include <algorithm>
#include <utility>

#include "plan/plan.h"
#include "plan/views.h"

namespace ingot::plan {
namespace {

bool is_empty(const Shape& shape) { return std::ranges::find(shape, Dim(0)) != shape.end(); }

Layout transposed(const Layout& input, const std::vector<int>& permutation) {
  Layout result{.offset = input.offset};
  for (const int axis : permutation) {
    result.shape.push_back(input.shape[axis]);
    result.strides.push_back(input.strides[axis]);
  }
  return result;
}

Layout sliced(Layout layout, const ir::Slice& slice, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    layout.offset = layout.offset + slice.starts[axis] * layout.strides[axis];
    layout.strides[axis] = shape[axis] == 1 ? 0 : layout.strides[axis] * slice.steps[axis];
  }
  layout.shape = shape;
  return layout;
}

/// Each run of axes that the input walks as one must be split into whole axes of `shape`.
std::optional<Layout> reshaped(Layout runs, const Shape& shape) {
  merge_axes({&runs}, 0, static_cast<int>(runs.shape.size()));
  Layout result{shape, Shape(shape.size()), runs.offset};
  std::size_t run = runs.shape.size() - 1;
  Dim covered = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    result.strides[axis] = runs.strides[run] * covered;
    covered = covered * shape[axis];
    if (run > 0 && covered == runs.shape[run]) {
      --run;
      covered = 1;
    }
  }
  // The counts are equal, so whatever remains is the outermost run, however it is spelled.
  if (run > 0) return std::nullopt;
  return result;
}

}  // namespace

Layout dense_layout(Shape shape) {
  Shape strides = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return {std::move(shape), std::move(strides)};
}

bool is_dense(const Layout& layout) {
  Dim expected = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != expected) return false;
    expected = expected * layout.shape[axis];
  }
  return true;
}

void merge_axes(std::vector<Layout*> layouts, int first, int last) {
  const auto erase = [&](int axis) {
    for (Layout* layout : layouts) {
      layout->shape.erase(layout->shape.begin() + axis);
      layout->strides.erase(layout->strides.begin() + axis);
    }
    --last;
  };
  for (int axis = last - 1; axis >= first; --axis) {
    const auto continues_next = [axis](const Layout* layout) {
      return layout->strides[axis] == layout->strides[axis + 1] * layout->shape[axis + 1];
    };
    if (layouts.front()->shape[axis] == 1) {
      erase(axis);
    } else if (axis + 1 < last && std::ranges::all_of(layouts, continues_next)) {
      for (Layout* layout : layouts) {
        layout->shape[axis + 1] = layout->shape[axis] * layout->shape[axis + 1];
      }
      erase(axis);
    }
  }
  if (first < last) return;
  for (Layout* layout : layouts) {
    layout->shape.insert(layout->shape.begin() + first, 1);
    layout->strides.insert(layout->strides.begin() + first, 0);
  }
}

Layout repeated(Layout layout, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = layout.shape[axis];
    if (size == shape[axis]) continue;
    // A size that is not known yet may turn out to be 1 or the full length.
    layout.strides[axis] = shape[axis] == 1 ? 0 : layout.strides[axis] * min(size - 1, 1);
  }
  layout.shape = shape;
  return layout;
}

std::optional<Layout> layout_of_view(const ir::Node& view, const Layout& input) {
  const Shape& shape = view.output()->shape;
  if (is_empty(shape) || is_empty(input.shape)) return dense_layout(shape);
  if (const auto* p = view.as<ir::Transpose>()) return transposed(input, p->permutation);
  if (const auto* p = view.as<ir::Slice>()) return sliced(input, *p, shape);
  if (view.is<ir::Broadcast>()) return repeated(input, shape);
  return reshaped(input, shape);
}

}  // namespace ingot::plan
