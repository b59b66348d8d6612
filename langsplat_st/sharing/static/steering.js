// Moves a camera by mouse, touch and keys. The app and the shared page both use it; orbit.js comes before it.

const CLICK_PIXELS = 5, STRIDE = 0.06; // a stride is this fraction of the home view's distance
const CLEARANCE = 3; // from a wall, in cells of its map

function hintFor(walking) {
  if (matchMedia("(pointer: coarse)").matches) {
    return walking
      ? "Drag to look · pinch to walk · two fingers to pan · tap to select"
      : "Drag to orbit · pinch to zoom · two fingers to pan · tap to select";
  }
  return walking
    ? "Drag or ← → to look · W A S D, ↑ ↓ or scroll to walk · click to select · H for home"
    : "Drag or arrows to orbit · with Shift to pan · scroll or + − to zoom · click to select · H for home";
}

// Whether a step from one point to another goes into a wall, or comes close to one. A walker who is in a wall may leave it.
function meetsWall(walls, from, to) {
  return (walls ?? []).some((storey) => {
    const bits = atob(storey.bits);
    const [start, end] = [from, to].map((point) => storey.axes.map((axis) => dot(axis, add(point, storey.corner, -1))));
    const isWall = ([x, y]) => {
      const at = Math.floor(y) * storey.width + Math.floor(x);
      return x >= 0 && x < storey.width && (bits.charCodeAt(at >> 3) >> (7 - (at & 7))) & 1;
    };
    const step = add(end, start, -1), length = Math.hypot(step[0], step[1]);
    if (!(length > 1e-6 && start[2] > 0 && start[2] < 1) || isWall(start)) return false;
    const count = Math.min(2000, Math.ceil(2 * (length + CLEARANCE)));
    return Array.from({ length: count }, (_, i) => add(start, step, (i + 1) / 2 / length)).some(isWall);
  });
}

// `camera()` gives {pose, home, up, walls, walking, carry}, or null. `click` gets a point as fractions of the canvas's
// size. If there is a `carry`, a plain drag calls that instead, with its length in canvas widths and whether it has ended.
function steerWith(canvas, { camera, steer: steerFreely, click, goHome }) {
  const pointers = new Map();
  let travelled = 0, start = null;

  function steer(pose) {
    const c = camera();
    if (!(c.walking && meetsWall(c.walls, c.pose.eye, pose.eye))) steerFreely(pose);
  }
  const carried = (event, isDone) => camera()?.carry?.(...[event.clientX, event.clientY].map((at, i) => (at - start[i]) / canvas.clientWidth), isDone);
  const moved = (how) => camera() && steer(how(camera()));
  const reach = ({ home, up }) => axesOf(home, up).distance;
  const nearer = (c, factor) =>
    c.walking ? walked(c.pose, c.up, -Math.log(factor) * reach(c), 0) : zoomed(c.pose, c.up, factor, reach(c));
  const dragged = (c, x, y) => (c.walking ? turned(c.pose, c.up, -1.5 * x, -1.5 * y) : orbited(c.pose, c.up, 3 * x, 3 * y));

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    travelled = pointers.size || event.button ? Infinity : 0;
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
    start = camera()?.carry && !travelled && !event.shiftKey ? [event.clientX, event.clientY] : null;
  };
  canvas.onpointermove = (event) => {
    const from = pointers.get(event.pointerId), to = [event.clientX, event.clientY];
    if (!from) return;
    pointers.set(event.pointerId, to);
    travelled += Math.hypot(to[0] - from[0], to[1] - from[1]);
    if (travelled < CLICK_PIXELS) return;
    if (start && camera()?.carry) return carried(event, false);
    const [x, y] = [0, 1].map((i) => (to[i] - from[i]) / canvas.clientWidth);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    const apart = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    if (other) moved((c) => nearer({ ...c, pose: panned(c.pose, c.up, x / 2, y / 2) }, apart(from) / apart(to)));
    else if (event.buttons !== 1 || event.shiftKey) moved((c) => panned(c.pose, c.up, x, y));
    else moved((c) => dragged(c, x, y));
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerup = (event) => {
    if (pointers.has(event.pointerId) && start && travelled >= CLICK_PIXELS && camera()?.carry) carried(event, true);
    if (!pointers.delete(event.pointerId) || travelled >= CLICK_PIXELS || !camera()) return;
    const share = (offset, size) => Math.max(0, Math.min(1, offset / size));
    click([share(event.offsetX, canvas.clientWidth), share(event.offsetY, canvas.clientHeight)], event);
  };
  const scrolled = (event) => {
    event.preventDefault();
    moved((c) => nearer(c, Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.0012))));
  };
  canvas.addEventListener("wheel", scrolled, { passive: false });

  canvas.onkeydown = (event) => {
    const c = camera();
    if (!c || event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const step = { KeyW: [1, 0], KeyS: [-1, 0], KeyA: [0, -1], KeyD: [0, 1] }[event.code];
    const factor = { "+": 0.9, "=": 0.9, "-": 1.1 }[event.key];
    if (["h", "H", "Home"].includes(event.key)) goHome();
    else if (factor) steer(nearer(c, factor));
    else if (step) steer(walked(c.pose, c.up, ...scaled(step, STRIDE * reach(c))));
    else if (!arrow) return;
    else if (event.shiftKey) steer(panned(c.pose, c.up, ...scaled(arrow, STRIDE)));
    else if (!c.walking) steer(orbited(c.pose, c.up, ...scaled(arrow, STRIDE)));
    else steer(walked(turned(c.pose, c.up, -0.1 * arrow[0], 0), c.up, arrow[1] * STRIDE * reach(c), 0));
    event.preventDefault();
  };
}
