// Sets the bytes [begin, end) to `value`. `begin` is a multiple of 16; an item stores 16 bytes.
kernel void fill(global uint4* memory, ulong begin, ulong end, uchar value) {
  const ulong first = begin + get_global_id(0) * (ulong)16;
  if (first + 16 <= end) {
    memory[first / 16] = (uint4)(value * 0x01010101u);
  } else {
    for (ulong i = first; i < end; ++i) ((global uchar*)memory)[i] = value;
  }
}
