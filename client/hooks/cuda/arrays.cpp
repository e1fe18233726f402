// Arrays. Their layout is the driver's secret, but it tells the size of one that has no memory yet, so we
// ask about such a twin first.
#include "client/hooks/cuda/holdings.hpp"

namespace gb::hooks::cuda {
namespace {

using FullShape = Shape<std::size_t>;
using Levels = std::optional<unsigned>;  // none unless it is mipmapped

std::optional<Bytes> size_of_twin(const Api& api, Device device, FullShape shape, Levels levels) {
  shape.flags |= deferred_array;
  Array twin = nullptr;
  if ((levels ? api.cuMipmappedArrayCreate(&twin, &shape, *levels) : api.cuArray3DCreate_v2(&twin, &shape)) !=
      success) {
    return std::nullopt;
  }
  ArrayRequirements needs{};
  const Status status = (levels ? api.cuMipmappedArrayGetMemoryRequirements
                                : api.cuArrayGetMemoryRequirements)(&needs, twin, device);
  (levels ? api.cuMipmappedArrayDestroy : api.cuArrayDestroy)(twin);
  return status == success ? std::optional<Bytes>(needs.size) : std::nullopt;
}

Bytes channel_bytes(int format) {
  switch (format) {
    case 0x01:  // 8-bit integers
    case 0x08:
      return 1;
    case 0x02:  // 16-bit integers, and half floats
    case 0x09:
    case 0x10:
      return 2;
    default:  // none is wider
      return 4;
  }
}

// For a driver or a format that has no twins. It leaves the padding out.
Bytes estimate(FullShape shape, Levels levels) {
  const bool depth_is_layers = (shape.flags & (layered_array | cubemap_array)) != 0;
  Bytes total = 0;
  for (unsigned level = 0; level < std::max(levels.value_or(1), 1U) && level < 64; ++level) {
    Bytes size = channel_bytes(shape.format) * shape.channels;
    for (const Bytes extent :
         {shape.width >> level, shape.height >> level, shape.depth >> (depth_is_layers ? 0 : level)}) {
      size = saturating_mul(size, std::max<Bytes>(extent, 1));
    }
    total = saturating_add(total, size);
  }
  return total;
}

template <class Create>
Status create_charged(const Api& api, const Array* array, const FullShape& shape, Levels levels,
                      Create create) {
  const Current& here = current(api);
  if (here.site.passes()) return here.site.pass(create());
  const auto record = [&](Charge&& charge) {
    arrays.put(key_of(*array), {{std::move(charge), here.context, here.era}});
    return success;
  };
  if ((shape.flags & (sparse_array | deferred_array)) != 0) {  // its memory is charged where it is created
    const Status status = create();
    return status == success ? record({}) : status;
  }
  const Bytes size = size_of_twin(api, here.site.ordinal, shape, levels).value_or(estimate(shape, levels));
  return charged(here.site, size, create, record);
}

}  // namespace

template <class Size>
Status create_flat_array(To<Array*, const FlatShape<Size>*> next, Array* array,
                         const FlatShape<Size>* shape) {
  if (shape == nullptr) return next(array, shape);
  return create_charged(*next.api, array, {shape->width, shape->height, 0, shape->format, shape->channels, 0},
                        std::nullopt, [&] { return next(array, shape); });
}

template <class Size>
Status create_array(To<Array*, const Shape<Size>*> next, Array* array, const Shape<Size>* shape) {
  if (shape == nullptr) return next(array, shape);
  return create_charged(
      *next.api, array,
      {shape->width, shape->height, shape->depth, shape->format, shape->channels, shape->flags}, std::nullopt,
      [&] { return next(array, shape); });
}

Status create_mipmapped_array(To<Array*, const FullShape*, unsigned> next, Array* array,
                              const FullShape* shape, unsigned levels) {
  if (shape == nullptr) return next(array, shape, levels);
  return create_charged(*next.api, array, *shape, levels, [&] { return next(array, shape, levels); });
}

Status destroy_array(To<Array> next, Array array) {
  std::optional<ArrayHolding> holding = arrays.take(key_of(array));
  const Status status = next(array);
  if (holding && status != success) arrays.put(key_of(array), std::move(*holding));
  return status;
}

template Status create_flat_array(To<Array*, const FlatShape<unsigned>*>, Array*, const FlatShape<unsigned>*);
template Status create_flat_array(To<Array*, const FlatShape<std::size_t>*>, Array*,
                                  const FlatShape<std::size_t>*);
template Status create_array(To<Array*, const Shape<unsigned>*>, Array*, const Shape<unsigned>*);
template Status create_array(To<Array*, const FullShape*>, Array*, const FullShape*);

}  // namespace gb::hooks::cuda
