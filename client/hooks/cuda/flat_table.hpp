// A hash table in one array, for the path of every allocation: no malloc, division or pointer to chase.
// Collisions go to the next free slot, and removals close the gap. Key 0 marks a free slot.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace gb::hooks::cuda {

template <class Value>
class FlatTable {
 public:
  using Key = std::uint64_t;
  struct Slot {
    Key key = 0;
    Value value{};
  };

  Slot* find(Key key) {
    Slot& slot = probe(key);
    return slot.key != 0 ? &slot : nullptr;
  }

  // Adds the key if it is new.
  Value& operator[](Key key) {
    if (count_ > mask_ / 2) [[unlikely]]
      grow();
    Slot& slot = probe(key);
    if (slot.key != key) ++count_;
    slot.key = key;
    return slot.value;
  }

  Value remove(Slot& slot) {
    Value value = std::move(slot.value);
    std::size_t gap = &slot - slots_.data();
    for (std::size_t at = (gap + 1) & mask_; slots_[at].key != 0; at = (at + 1) & mask_) {
      if (((at - home_of(slots_[at].key)) & mask_) < ((at - gap) & mask_)) continue;
      slots_[gap] = std::move(slots_[at]);
      gap = at;
    }
    slots_[gap].key = 0;
    --count_;
    return value;
  }

  template <class Predicate>
  void remove_if(Predicate predicate) {
    for (Slot& slot : slots_) {
      while (slot.key != 0 && predicate(slot.value)) remove(slot);
    }
  }

 private:
  // The high bits of the product, since addresses differ little in their low ones.
  [[nodiscard]] std::size_t home_of(Key key) const { return (key * 0x9e37'79b9'7f4a'7c15U) >> 32U & mask_; }

  Slot& probe(Key key) {
    std::size_t at = home_of(key);
    while (slots_[at].key != key && slots_[at].key != 0) at = (at + 1) & mask_;
    return slots_[at];
  }

  [[gnu::noinline]] void grow() {
    std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (Slot& slot : old) {
      if (slot.key != 0) probe(slot.key) = std::move(slot);
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(32);
  std::size_t mask_ = slots_.size() - 1;
  std::size_t count_ = 0;
};

}  // namespace gb::hooks::cuda
