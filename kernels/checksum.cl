// CRC-32, as gzip and zlib compute it. A CRC is linear, so each item takes one piece, moves its
// remainder past the bytes behind that piece, and the results are combined by exclusive or.

// The product of two polynomials modulo the CRC's, with x^0 in the top bit.
uint crc_multiply(uint a, uint b) {
  uint product = 0;
  for (int bit = 31; bit >= 0; --bit) {
    product ^= b & -((a >> bit) & 1u);
    b = (b >> 1) ^ (0xedb88320u & -(b & 1u));
  }
  return product;
}

uint crc_word(global const uint* steps, uint crc, uchar4 bytes) {
  return steps[768 + ((crc ^ bytes.x) & 255)] ^ steps[512 + (((crc >> 8) ^ bytes.y) & 255)] ^
         steps[256 + (((crc >> 16) ^ bytes.z) & 255)] ^ steps[(crc >> 24) ^ bytes.w];
}

// steps[256 * n + b] is the remainder of the byte b followed by n zero bytes, for n below 4.
kernel void checksum_table(global uint* steps) {
  const size_t entry = get_global_id(0);
  if (entry >= 1024) return;
  uint crc = entry & 255;
  for (size_t bit = 0; bit < 8 * (entry / 256 + 1); ++bit) crc = (crc >> 1) ^ (0xedb88320u & -(crc & 1u));
  steps[entry] = crc;
}

// Carries `state` over the bytes [begin, end) into *result, which starts as 0.
// `begin` and `piece` are multiples of 16.
kernel void checksum(global const uchar16* memory, ulong begin, ulong end, ulong piece, uint state,
                     global const uint* steps, global uint* result) {
  ulong at = begin + get_global_id(0) * piece;
  if (at >= end) return;
  const ulong stop = min(at + piece, end);
  uint crc = at == begin ? state : 0;
  for (; at + 16 <= stop; at += 16) {
    const uchar16 bytes = memory[at / 16];
    crc = crc_word(steps, crc, bytes.s0123);
    crc = crc_word(steps, crc, bytes.s4567);
    crc = crc_word(steps, crc, bytes.s89ab);
    crc = crc_word(steps, crc, bytes.scdef);
  }
  for (; at < stop; ++at) crc = (crc >> 8) ^ steps[(crc ^ ((global const uchar*)memory)[at]) & 255];
  if (crc == 0) return;
  uint power = 0x00800000u;  // x^8: one byte further
  for (ulong behind = end - stop; behind != 0; behind >>= 1) {
    if (behind & 1) crc = crc_multiply(crc, power);
    power = crc_multiply(power, power);
  }
  atomic_xor(result, crc);
}
