#pragma once

// Stands for zlib in the reduced build. Compression fails; plain exports work.

using Bytef = unsigned char;
using z_off_t = long;

struct z_stream {
  const Bytef* next_in;
  unsigned long avail_in;
  Bytef* next_out;
  unsigned long avail_out;
  unsigned long total_out;
};

enum { Z_OK, Z_BEST_SPEED, Z_DEFLATED, Z_DEFAULT_STRATEGY, Z_FINISH, Z_SYNC_FLUSH, MAX_WBITS };

inline int deflateInit2(z_stream*, int, int, int, int, int) { return -1; }
inline unsigned long deflateBound(z_stream*, unsigned long) { return 0; }
inline int deflate(z_stream*, int) { return -1; }
inline int deflateEnd(z_stream*) { return -1; }
inline unsigned long crc32(unsigned long, const Bytef*, unsigned long) { return 0; }
inline unsigned long crc32_combine(unsigned long, unsigned long, z_off_t) { return 0; }
