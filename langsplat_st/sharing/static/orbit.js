// A camera that circles a target, or walks. A pose is {eye, target, degrees}, and `up` is the scene's.

const add = (a, b, k = 1) => a.map((x, i) => x + k * b[i]);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const scaled = (a, k) => a.map((x) => k * x);
const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
const focalOf = (pose) => 0.5 / Math.tan((pose.degrees * Math.PI) / 360); // in picture widths

function axesOf(pose, up) {
  const forward = unit(add(pose.target, pose.eye, -1));
  const right = unit(cross(forward, up));
  return { forward, right, down: cross(forward, right), distance: Math.hypot(...add(pose.target, pose.eye, -1)) };
}

// Turns and tilts about the target, in radians. The pitch stops short of vertical, where `right` is undefined.
function orbited(pose, up, turn, tilt) {
  const { forward, distance } = axesOf(pose, up);
  const level = add(forward, up, -dot(forward, up));
  const ahead = unit(Math.hypot(...level) > 1e-6 ? level : cross(up, [up[1], up[2], -up[0]]));
  const pitch = Math.max(-1.5, Math.min(1.5, Math.asin(Math.max(-1, Math.min(1, dot(forward, up)))) - tilt));
  const heading = add(scaled(ahead, Math.cos(turn)), cross(ahead, up), Math.sin(turn));
  return { ...pose, eye: add(pose.target, add(scaled(heading, Math.cos(pitch)), up, Math.sin(pitch)), -distance) };
}

// Moves the camera and its target sideways. `x` and `y` are fractions of the picture's width.
function panned(pose, up, x, y) {
  const { right, down, distance } = axesOf(pose, up);
  const shift = scaled(add(scaled(right, x), down, y), -distance / focalOf(pose));
  return { ...pose, eye: add(pose.eye, shift), target: add(pose.target, shift) };
}

function zoomed(pose, up, factor, home) {
  const { forward, distance } = axesOf(pose, up);
  return { ...pose, eye: add(pose.target, forward, -Math.max(home / 50, Math.min(home * 50, distance * factor))) };
}

// Turns and tilts the head, and leaves the eye where it is.
function turned(pose, up, turn, tilt) {
  return { ...pose, target: add(pose.eye, add(pose.target, orbited(pose, up, turn, tilt).eye, -1)) };
}

// Steps ahead and to the right, in world units, without changing height.
function walked(pose, up, ahead, aside) {
  const { right } = axesOf(pose, up), shift = add(scaled(cross(up, right), ahead), right, aside);
  return { ...pose, eye: add(pose.eye, shift), target: add(pose.target, shift) };
}

// `t` runs from 0 to 1, and the movement starts and ends gently.
function between(a, b, time) {
  const t = time * time * (3 - 2 * time);
  const mixed = (p, q) => add(p, add(q, p, -1), t);
  return { eye: mixed(a.eye, b.eye), target: mixed(a.target, b.target), degrees: a.degrees + t * (b.degrees - a.degrees) };
}

// A 3D point's offset from the centre of the picture, in picture widths; or null if the point is behind the camera.
function projected(pose, up, point) {
  const { forward, right, down } = axesOf(pose, up);
  const ray = add(point, pose.eye, -1);
  const depth = dot(ray, forward);
  return depth > 0 ? scaled([dot(ray, right), dot(ray, down)], focalOf(pose) / depth) : null;
}
