// The shaders of stochastic rendering. Each Gaussian is one quad. A fragment survives with probability alpha, and
// the depth buffer keeps the nearest survivor, so nothing is sorted. Later passes describe each pixel's
// winner, so only winners are shaded. The maths is that of raster/kernels.

const CHUNK = 128, TEXTURE_WIDTH = 2048;
const NORMAL = 0, TINTED = 1, HIDDEN = 2, MUTED = 3; // how the Gaussians of a label are drawn

const COMMON = `
precision highp float;
precision highp int;
precision highp sampler2D;
precision highp usampler2D;
precision highp usampler2DArray;

const float STEPS = 1024.0; // a colour of 1, as an integer
const float TILT_UNITS = 256.0; // brings a plane's tilt into the range of half floats

uint scramble(uint x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
  x = (x ^ (x >> 13)) * 0xC2B2AE35u;
  return x ^ (x >> 16);
}

// From 0 to 1. A logarithm gives the depth buffer the same relative precision near and far.
float bufferDepth(float depth, float near) { return clamp(log2(depth / near) / 32.0, 0.0, 0.999999); }

// \`nearness\` is the centre's depth over that of the Gaussian's plane.
float planeDepth(float depth, float nearness, float reach) {
  return clamp(depth / (nearness > 1e-9 ? nearness : 1.0), depth - reach, depth + reach);
}
`;

const PROJECTION = `
uniform usampler2D places, shapes, looks;
uniform sampler2D chunks;
uniform mat3 rotation;
uniform vec3 eye;
uniform vec2 size, focal, centre, scaleRange;
uniform float near;

// On the screen, in pixels, with y upwards.
struct Splat {
  vec2 at, major, minor; // the centre, and the ellipse's axes
  vec2 tilt; // of its plane: how nearness changes for each pixel
  float opacity, depth, reach; // a fragment lies no farther than \`reach\` from the centre's depth
  vec3 direction;
  uvec4 shape;
  uint label, look;
};

ivec2 texel(int index) { return ivec2(index % ${TEXTURE_WIDTH}, index / ${TEXTURE_WIDTH}); }
vec4 bytes(uint word) { return vec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 255u) / 255.0; }

mat3 axesOf(uint word) {
  uvec3 fields = uvec3(word) >> uvec3(20, 10, 0);
  vec3 o = vec3(fields & 511u) * (0.70710678 / 511.0) * (1.0 - vec3(fields >> 8 & 2u));
  float largest = sqrt(max(0.0, 1.0 - dot(o, o)));
  uint at = word >> 30;
  vec4 q = at == 0u ? vec4(largest, o) : at == 1u ? vec4(o.x, largest, o.yz) : at == 2u ? vec4(o.xy, largest, o.z) : vec4(o, largest);
  float w = q.x, x = q.y, y = q.z, z = q.w;
  return mat3(1.0) + 2.0 * mat3(-y * y - z * z, x * y + w * z, x * z - w * y,
                                x * y - w * z, -x * x - z * z, y * z + w * x,
                                x * z + w * y, y * z - w * x, -x * x - y * y);
}

// False if the Gaussian is not drawn.
bool project(int id, out Splat s) {
  uvec4 place = texelFetch(places, texel(id), 0);
  vec3 mean = texelFetch(chunks, texel(id / ${CHUNK} * 2), 0).xyz +
              texelFetch(chunks, texel(id / ${CHUNK} * 2 + 1), 0).xyz * (vec3(place.xyz) / 65535.0);
  vec3 p = rotation * (mean - eye);
  s.label = place.w, s.look = texelFetch(looks, texel(int(place.w)), 0).r;
  if (p.z < near || s.look == ${HIDDEN}u) return false;

  s.shape = texelFetch(shapes, texel(id), 0), s.direction = normalize(mean - eye), s.depth = p.z;
  vec3 scales = exp(mix(scaleRange.xxx, scaleRange.yyy, bytes(s.shape.y).xyz));
  mat3 axes = rotation * axesOf(s.shape.x), rows = transpose(axes);
  vec2 tangent = p.xy / p.z, held = clamp(tangent, (-0.15 * size - centre) / focal, (1.15 * size - centre) / focal);
  vec3 u = (rows[0] - held.x * rows[2]) * scales * (focal.x / p.z), v = (held.y * rows[2] - rows[1]) * scales * (focal.y / p.z);
  float xx = dot(u, u) + 0.3, yy = dot(v, v) + 0.3, xy = dot(u, v);
  float area = dot(cross(u, v), cross(u, v)), det = area + 0.3 * (xx + yy - 0.3);
  s.opacity = bytes(s.shape.y).w * (ANTIALIASED ? sqrt(area / det) : 1.0);

  float major = 0.5 * (xx + yy) + length(vec2(0.5 * (xx - yy), xy));
  vec2 along = normalize((xx > yy ? vec2(major - yy, xy) : vec2(xy, major - xx)) + vec2(1e-12, 0.0));
  s.major = sqrt(major) * along, s.minor = sqrt(det / major) * vec2(-along.y, along.x);
  s.at = (focal * tangent + centre) * vec2(1.0, -1.0) + vec2(0.0, size.y);

  float longest = max(scales.x, max(scales.y, scales.z));
  vec3 thinness = longest / max(scales, 1e-4 * longest), normal = axes * (p * axes * thinness * thinness);
  s.tilt = normal.xy * vec2(p.z, -p.z) / (focal * dot(normal, p)), s.reach = 4.0 * longest + 2.0 * p.z / focal.x;
  return s.opacity >= 1.0 / 255.0;
}
`;

const SPLAT_VERTICES = `${PROJECTION}
uniform uint group;
out vec3 offset; // from the centre, in standard deviations; and nearness
// The rest are the same at every corner. They are not declared flat, because ANGLE rewrites the index buffer for each
// draw that has flat values. So whole numbers go as floats, in pieces that rounding restores exactly.
out vec4 words; // a random key, and the id plus 1, in halves of 16 bits
out vec3 facts; // the opacity, the depth and the reach

void main() {
  int id = gl_InstanceID * ${CHUNK} + gl_VertexID / 4;
  gl_Position = vec4(0.0, 0.0, 2.0, 1.0); // clipped away, unless it is set again below
  Splat s;
  if (!project(id, s)) return;

  // The quad lies along the ellipse's axes, and reaches to where alpha falls to 1/255.
  vec2 corner = (2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1 & 1) - 1.0) * sqrt(2.0 * log(255.0 * s.opacity));
  vec2 pixels = corner.x * s.major + corner.y * s.minor;
  gl_Position = vec4(2.0 * (s.at + pixels) / size - 1.0, 2.0 * bufferDepth(s.depth, near) - 1.0, 1.0);
  offset = vec3(corner, 1.0 + dot(s.tilt, pixels)), facts = vec3(s.opacity, s.depth, s.reach);
  uvec2 whole = uvec2(scramble(scramble(uint(id)) + scramble(group + 1u)) | 1u, id + 1);
  words = vec4(whole >> 16, whole & 65535u) + 0.5;
}`;

const SPLAT_FRAGMENTS = `
uniform uint group, turn;
uniform float near;
in vec3 offset;
in vec4 words;
in vec3 facts;
out uint result;

void main() {
  float alpha = min(0.99, facts.x * exp(-0.5 * dot(offset.xy, offset.xy)));
  uvec2 pixel = uvec2(gl_FragCoord.xy), whole = uvec2(words.xy) << 16 | uvec2(words.zw);
  // The four samples of a group share one random point on a circle, and turn it by quarters.
  uint drawn = (scramble((pixel.y << 16 | pixel.x) ^ scramble(~group)) | 1u) * whole.x + turn;
  if (alpha < 1.0 / 255.0 || float(drawn) >= alpha * 4294967296.0) discard;
  result = whole.y;
#if PLANE
  gl_FragDepth = bufferDepth(max(near, planeDepth(facts.y, offset.z, facts.z)), near);
#endif
}`;

// No pass writes over 256 bits a pixel, which is all that older Apple devices can.
const WINNER = `${PROJECTION}
uniform usampler2DArray winners;

// The id plus 1, or 0 if the sample is empty.
uint projectWinner(out Splat s) {
  uint winner = texelFetch(winners, ivec3(gl_FragCoord.xy, 0), 0).r;
  return winner != 0u && project(int(winner) - 1, s) ? winner : 0u;
}
`;

// Two layers: the centre, the depth and the id plus 1; and the falloff and the opacity.
const PLACE_WINNER = `${WINNER}
layout(location = 0) out uvec4 layers[2];
void main() {
  layers[0] = layers[1] = uvec4(0u);
  Splat s;
  uint winner = projectWinner(s);
  if (winner == 0u) return;
  layers[0] = uvec4(floatBitsToUint(vec3(s.at, s.depth)), winner);
  layers[1] = floatBitsToUint(vec4(s.major / dot(s.major, s.major), length(s.major) / length(s.minor), s.opacity));
}`;

// The colour, the label plus 1, and the plane.
const SHADE_WINNER = `${WINNER}
uniform sampler2D palette;
uniform vec2 colorRange, paletteRange;
out uvec4 result;

// The part of the colour that changes with the direction of view.
vec3 harmonics(int entry, vec3 d) {
  float x = d.x, y = d.y, z = d.z, zz = z * z, c2 = x * x - y * y, s2 = 2.0 * x * y;
  float basis[15] = float[](
    -0.4886025 * y, 0.4886025 * z, -0.4886025 * x,
    0.5462742 * s2, -1.0925484 * z * y, 0.3153916 * (3.0 * zz - 1.0), -1.0925484 * z * x, 0.5462742 * c2,
    -0.5900436 * (x * s2 + y * c2), 1.4453057 * z * s2, -0.4570458 * (5.0 * zz - 1.0) * y, 0.3731763 * (5.0 * zz - 3.0) * z,
    -0.4570458 * (5.0 * zz - 1.0) * x, 1.4453057 * z * c2, -0.5900436 * (x * c2 - y * s2));
  vec3 sum = vec3(0.0);
  for (int k = 0; k < COEFFICIENTS; ++k) {
    sum += basis[k] * mix(paletteRange.xxx, paletteRange.yyy, texelFetch(palette, texel(entry * COEFFICIENTS + k), 0).rgb);
  }
  return sum;
}

void main() {
  result = uvec4(0u);
  Splat s;
  if (projectWinner(s) == 0u) return;
  vec3 color = mix(colorRange.xxx, colorRange.yyy, bytes(s.shape.z).rgb) + harmonics(int(s.shape.w), s.direction);
  color = clamp(color, 0.0, 16.0);
  if (s.look == ${TINTED}u) color = mix(color, vec3(1.0, 0.6, 0.0), 0.45);
  if (s.look == ${MUTED}u) color = 0.6 * mix(color, vec3(dot(color, vec3(1.0 / 3.0))), 0.5);
  uvec4 value = uvec4(color * STEPS + 0.5, s.label + 1u);
  result = uvec4(value.xz | value.yw << 16, packHalf2x16(clamp(TILT_UNITS * s.tilt, -6e4, 6e4)), floatBitsToUint(s.reach));
}`;

const WHOLE_CANVAS = `void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }`;

// Sums are integers, because WebGL 2 need not be able to draw to floats. The last channel sums the weights.
const ADDING = `
uniform usampler2DArray sums;
uniform uint kept, weight;
out uvec4 result;

vec3 colorAt(usampler2DArray shaded, ivec2 pixel) {
  uvec2 value = texelFetch(shaded, ivec3(pixel, 0), 0).xy;
  return vec3(value.x & 65535u, value.x >> 16, value.y & 65535u);
}

void add(vec3 color) { result = weight * uvec4(color + 0.5, 1u) + kept * texelFetch(sums, ivec3(gl_FragCoord.xy, 0), 0); }
`;

const ADD_SAMPLE = `${ADDING}
uniform usampler2DArray shaded;
void main() { add(colorAt(shaded, ivec2(gl_FragCoord.xy))); }`;

const SHOW_MEAN = `
uniform usampler2DArray sums;
uniform vec2 origin;
out vec4 result;
void main() {
  vec4 sum = vec4(texelFetch(sums, ivec3(gl_FragCoord.xy - origin, 0), 0));
  result = vec4(sum.rgb / (STEPS * sum.a), 1.0);
}`;
