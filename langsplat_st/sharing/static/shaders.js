// The shaders of stochastic rendering. Each Gaussian is one quad. A fragment survives with probability alpha, and
// the depth buffer keeps the nearest survivor, so nothing is sorted. The maths is that of raster/kernels.

const CHUNK = 128, TEXTURE_WIDTH = 2048;
const NORMAL = 0, TINTED = 1, HIDDEN = 2, MUTED = 3; // how the Gaussians of a label are drawn

const COMMON = `
precision highp float;
precision highp int;
precision highp sampler2D;
precision highp usampler2D;

const float STEPS = 1024.0; // a colour of 1, as an integer

uint scramble(uint x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
  x = (x ^ (x >> 13)) * 0xC2B2AE35u;
  return x ^ (x >> 16);
}

// From 0 to 1. A logarithm gives the depth buffer the same relative precision near and far.
float bufferDepth(float depth, float near) { return clamp(log2(depth / near) / 32.0, 0.0, 0.999999); }
`;

const SPLAT_VERTICES = `
uniform usampler2D places, shapes, looks;
uniform sampler2D chunks, palette;
uniform mat3 rotation;
uniform vec3 eye;
uniform vec2 size, scaleRange, colorRange, paletteRange;
uniform float focal, near;
uniform uint group;

out vec2 offset; // from the centre, in standard deviations
out float nearness; // the centre's depth over that of the Gaussian's plane
// The rest are the same at every corner. They are not declared flat, because ANGLE rewrites the index buffer for each
// draw that has flat values. So whole numbers go as floats, in pieces that rounding restores exactly.
out vec4 value; // the colour and the label
out vec2 key; // 16 bits each
out vec3 facts; // the opacity, the depth, and how far from that a fragment may lie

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
  int id = gl_InstanceID * ${CHUNK} + gl_VertexID / 4;
  uvec4 place = texelFetch(places, texel(id), 0);
  vec3 mean = texelFetch(chunks, texel(2 * gl_InstanceID), 0).xyz +
              texelFetch(chunks, texel(2 * gl_InstanceID + 1), 0).xyz * (vec3(place.xyz) / 65535.0);
  vec3 p = rotation * (mean - eye);
  uint look = texelFetch(looks, texel(int(place.w)), 0).r;
  gl_Position = vec4(0.0, 0.0, 2.0, 1.0); // clipped away, unless it is set again below
  if (p.z < near || look == ${HIDDEN}u) return;

  uvec4 shape = texelFetch(shapes, texel(id), 0);
  vec3 scales = exp(mix(scaleRange.xxx, scaleRange.yyy, bytes(shape.y).xyz));
  mat3 axes = rotation * axesOf(shape.x), rows = transpose(axes);
  vec2 tangent = p.xy / p.z, limit = 0.65 * size / focal, held = clamp(tangent, -limit, limit);
  vec3 u = (rows[0] - held.x * rows[2]) * scales * (focal / p.z), v = (rows[1] - held.y * rows[2]) * scales * (focal / p.z);
  float xx = dot(u, u) + 0.3, yy = dot(v, v) + 0.3, xy = dot(u, v);
  float area = dot(cross(u, v), cross(u, v)), det = area + 0.3 * (xx + yy - 0.3);
  float opacity = bytes(shape.y).w * (ANTIALIASED ? sqrt(area / det) : 1.0);
  if (!(opacity >= 1.0 / 255.0)) return;

  // The quad lies along the ellipse's axes, and reaches to where alpha falls to 1/255.
  float major = 0.5 * (xx + yy) + length(vec2(0.5 * (xx - yy), xy));
  vec2 along = normalize((xx > yy ? vec2(major - yy, xy) : vec2(xy, major - xx)) + vec2(1e-12, 0.0));
  offset = (2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1 & 1) - 1.0) * sqrt(2.0 * log(255.0 * opacity));
  vec2 pixels = offset.x * sqrt(major) * along + offset.y * sqrt(det / major) * vec2(-along.y, along.x);
  gl_Position = vec4((focal * tangent + pixels) * vec2(2.0, -2.0) / size, 2.0 * bufferDepth(p.z, near) - 1.0, 1.0);

  float longest = max(scales.x, max(scales.y, scales.z));
  vec3 thinness = longest / max(scales, 1e-4 * longest), normal = axes * (p * axes * thinness * thinness);
  nearness = 1.0 + dot(normal.xy, pixels) * p.z / (focal * dot(normal, p));
  facts = vec3(opacity, p.z, 4.0 * longest + 2.0 * p.z / focal);

  vec3 color = mix(colorRange.xxx, colorRange.yyy, bytes(shape.z).rgb) + harmonics(int(shape.w), normalize(mean - eye));
  color = clamp(color, 0.0, 16.0);
  if (look == ${TINTED}u) color = mix(color, vec3(1.0, 0.6, 0.0), 0.45);
  if (look == ${MUTED}u) color = 0.6 * mix(color, vec3(dot(color, vec3(1.0 / 3.0))), 0.5);
  value = vec4(floor(color * STEPS + 0.5), place.w + 1u) + 0.5;
  uint bits = scramble(scramble(uint(id)) + scramble(group + 1u)) | 1u;
  key = vec2(bits >> 16, bits & 65535u) + 0.5;
}`;

const SPLAT_FRAGMENTS = `
uniform uint group, turn;
uniform float near;
in vec2 offset;
in float nearness;
in vec4 value;
in vec2 key;
in vec3 facts;
out uvec4 result;

void main() {
  float alpha = min(0.99, facts.x * exp(-0.5 * dot(offset, offset)));
  uvec2 pixel = uvec2(gl_FragCoord.xy);
  // The four samples of a group share one random point on a circle, and turn it by quarters.
  uint drawn = (scramble((pixel.y << 16 | pixel.x) ^ scramble(~group)) | 1u) * (uint(key.x) << 16 | uint(key.y)) + turn;
  if (alpha < 1.0 / 255.0 || float(drawn) >= alpha * 4294967296.0) discard;
  result = uvec4(value);
#if PLANE
  float depth = facts.y / (nearness > 1e-9 ? nearness : 1.0);
  gl_FragDepth = bufferDepth(max(near, clamp(depth, facts.y - facts.z, facts.y + facts.z)), near);
#endif
}`;

const WHOLE_CANVAS = `void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }`;

// Sums are integers, because WebGL 2 need not be able to draw to floats. The last channel counts the samples.
const ADD_SAMPLE = `
uniform usampler2D latest, sums;
uniform uint kept;
out uvec4 result;
void main() {
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  result = uvec4(texelFetch(latest, pixel, 0).rgb, 1u) + kept * texelFetch(sums, pixel, 0);
}`;

const SHOW_MEAN = `
uniform usampler2D sums;
out vec4 result;
void main() {
  vec4 sum = vec4(texelFetch(sums, ivec2(gl_FragCoord.xy), 0));
  result = vec4(sum.rgb / (STEPS * sum.a), 1.0);
}`;
