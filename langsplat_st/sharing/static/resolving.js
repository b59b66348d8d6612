// The shaders that resolve a sample, as in raster/kernels/resolving.h. One pass lists each block's candidates, and
// the next blends them at each pixel.
//
// A list is a run of 16-bit entries: a pixel of the window that the candidate won, and its chance of being listed. The
// last entry has END, and 1 if any sample was empty. A block has three texels in each of two layers, to hold them all.

const CANDIDATES = `
uniform usampler2DArray placed, shaded;
uniform vec2 size;
const int WINDOW = 44;
const uint END = 63u;

ivec2 corner;
uint entryAt(int k);

ivec2 windowPixel(uint place) {
  int i = int(place), along = 1 + i % 2, beyond = (i & 2) != 0 ? 5 : -2;
  ivec2 offset = i < 36 ? ivec2(i % 6, i / 6) - 1 : i < 40 ? ivec2(along, beyond) : ivec2(beyond, along);
  return clamp(corner + offset, ivec2(0), ivec2(size) - 1);
}

// The step to the block that a pixel of a square belongs to. Blocks swap one pixel with each neighbour.
ivec2 swapOf(ivec2 p) {
  return ivec2(int(p == ivec2(3, 2)) - int(p == ivec2(0, 1)), int(p == ivec2(1, 3)) - int(p == ivec2(2, 0)));
}

// A candidate's alpha at a point, no more than \`cap\`, and its depth there.
vec2 fragmentOf(uint entry, vec2 point, float cap) {
  ivec2 at = windowPixel(entry & 63u);
  vec3 centre = uintBitsToFloat(texelFetch(placed, ivec3(at, 0), 0).xyz);
  vec4 falloff = uintBitsToFloat(texelFetch(placed, ivec3(at, 1), 0));
  vec2 d = point - centre.xy, offset = vec2(dot(falloff.xy, d), falloff.z * (falloff.x * d.y - falloff.y * d.x));
  float alpha = min(cap, falloff.w * exp(-0.5 * dot(offset, offset)) * 1023.0 / float(entry >> 6));
#if PLANE
  uvec2 plane = texelFetch(shaded, ivec3(at, 0), 0).zw;
  centre.z = planeDepth(centre.z, 1.0 + dot(unpackHalf2x16(plane.x), d) / TILT_UNITS, uintBitsToFloat(plane.y));
#endif
  return vec2(alpha, centre.z);
}

// Call \`begin\`, and then \`weightOf\` for each candidate in order. With plane depth, each pixel has its own order.
#if PLANE
vec2 fragments[WINDOW];
int count;
void begin(vec2 point, float cap) {
  for (count = 0; (entryAt(count) & 63u) != END; ++count) fragments[count] = fragmentOf(entryAt(count), point, cap);
}
float weightOf(int k, uint entry) {
  vec2 own = fragments[k];
  for (int j = 0; j < count; ++j) {
    if (fragments[j].y < own.y || (fragments[j].y == own.y && j < k)) own.x *= 1.0 - fragments[j].x;
  }
  return own.x;
}
#else
vec2 ownPoint;
float ownCap, light;
void begin(vec2 point, float cap) { ownPoint = point, ownCap = cap, light = 1.0; }
float weightOf(int k, uint entry) {
  float weight = light * fragmentOf(entry, ownPoint, ownCap).x;
  light -= weight;
  return weight;
}
#endif
`;

const LIST_CANDIDATES = `${CANDIDATES}
layout(location = 0) out uvec4 layers[2];
uvec2 found[WINDOW]; // a depth's bits; and an id, followed by six bits of its place in the window
float sums[WINDOW];
int listed = 0;
uint hasBackground = 0u;

uint entryAt(int k) { return k < listed ? (found[k].y & 63u) | 1023u << 6 : END | hasBackground << 6; }

uint stored(int k) {
  if (k >= listed) return entryAt(k);
  float worth = hasBackground == 1u ? 0.9 : 1.2, least = hasBackground == 1u ? 0.15 : 0.22;
  float chance = max(least, 1.0 - exp(-worth * float(WINDOW) / 16.0 * sums[k]));
  return (found[k].y & 63u) | uint(1023.0 * chance + 0.5) << 6;
}

uvec4 eightFrom(int k) {
  return uvec4(stored(k), stored(k + 2), stored(k + 4), stored(k + 6)) |
         uvec4(stored(k + 1), stored(k + 3), stored(k + 5), stored(k + 7)) << 16;
}

void main() {
  int blocks = (int(size.x) + 1) / 4 + 1, first = int(gl_FragCoord.x) / blocks * 16;
  corner = 4 * ivec2(int(gl_FragCoord.x) % blocks, gl_FragCoord.y) - 1;
  for (uint place = 0u; place < uint(WINDOW); ++place) {
    uvec2 own = texelFetch(placed, ivec3(windowPixel(place), 0), 0).zw;
    hasBackground |= uint(own.y == 0u);
    int at = 0;
    while (at < listed && (found[at].x < own.x || (found[at].x == own.x && found[at].y >> 6 < own.y))) ++at;
    if (own.y == 0u || (at < listed && found[at].y >> 6 == own.y)) continue;
    for (int k = listed; k > at; --k) found[k] = found[k - 1];
    found[at] = uvec2(own.x, own.y << 6 | place);
    sums[listed++] = 0.0;
  }
  for (int p = 0; p < 16 && first < listed; ++p) {
    ivec2 square = ivec2(p % 4, p / 4);
    begin(vec2(corner + square - 4 * swapOf(square)) + 0.5, 1.0);
    for (int k = 0; k < listed; ++k) sums[k] += weightOf(k, entryAt(k));
  }
  layers[0] = eightFrom(first), layers[1] = eightFrom(first + 8);
}`;

const ADD_RESOLVED = `${CANDIDATES}${ADDING}
uniform usampler2DArray lists;
ivec2 block;

uint entryAt(int k) {
  ivec3 at = ivec3(block.x + k / 16 * ((int(size.x) + 1) / 4 + 1), block.y, k / 8 % 2);
  return k > WINDOW ? END : texelFetch(lists, at, 0)[k / 2 % 4] >> (k % 2 * 16) & 65535u;
}

void main() {
  ivec2 shifted = ivec2(gl_FragCoord.xy) + 1;
  block = shifted / 4 + swapOf(shifted % 4), corner = 4 * block - 1;
  begin(gl_FragCoord.xy, 0.99);
  vec4 sum = vec4(0.0);
  uint entry = entryAt(0);
  for (int k = 0; (entry & 63u) != END; entry = entryAt(++k)) {
    sum += weightOf(k, entry) * vec4(colorAt(shaded, windowPixel(entry & 63u)), 1.0);
  }
  add(sum.rgb / (entry == END ? max(sum.a, 1e-12) : 1.0));
}`;
