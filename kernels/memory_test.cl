// Every byte's pattern depends on its whole address, so that cells which alias each other show up as
// well as stuck ones. A second round with flip = 255 tries each bit the other way. An item takes 16 bytes.

uchar test_pattern(ulong address, uchar flip) {
  return (uchar)((address * 0x9e3779b97f4a7c15ul) >> 56) ^ flip;
}

kernel void write_pattern(global uchar* memory, ulong size, uchar flip) {
  const ulong first = get_global_id(0) * (ulong)16;
  for (ulong i = first; i < min(first + 16, size); ++i) memory[i] = test_pattern(i, flip);
}

kernel void count_mismatches(global const uchar* memory, ulong size, uchar flip, global uint* result) {
  const ulong first = get_global_id(0) * (ulong)16;
  uint wrong = 0;
  for (ulong i = first; i < min(first + 16, size); ++i) wrong += memory[i] != test_pattern(i, flip);
  if (wrong != 0) atomic_add(result, wrong);
}
