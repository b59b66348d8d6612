// The browser's half of the viewport. Gradio provides `element` and `server`; orbit.js comes before this.
// Only one frame is requested at a time, for the latest pose, so a slow server skips poses instead of lagging.
// Whatever a visitor typed reaches the page through textContent alone.

const MOVING_WIDTH = 640, RESTING_WIDTH = 1120, REST_MS = 140, FLIGHT_MS = 700, CLICK_PIXELS = 5;
// A limit on refining a still picture. A busy server discards accumulated samples, so `sharp` might never be reached.
const MOST_RESTING_FRAMES = 40;
const LEVELS = ["", "subpart", "part", "whole"];

const part = (name) => element.querySelector(name);
const canvas = part("canvas"), context2d = canvas.getContext("2d", { alpha: false });
const visitor = crypto.getRandomValues(new Uint32Array(4)).join("-");

let selection = null, pose = null, up = null, home = 1, view = "";
let instances = [], shown = null; // the picture on the canvas, and its pose
let standing = null, showing = Promise.resolve(), movedAt = 0, flight = null, sharp = false, drawing = false, frameTimes = [];
// Counters that are compared before and after a request, to detect a stale reply.
let changes = 0, questions = 0, stands = 0;

const request = (more) => ({ selection, pose, visitor, ...more });
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function call(name, data) {
  const reply = await server[name](data).catch(() => null);
  if (reply && !reply.error && !reply.detail) return reply;
  showStatus(reply?.error ?? "The server does not answer. Reload the page once it is back.", true);
  return null;
}

function showStatus(words, absent = false) {
  part(".vp-verdict").textContent = words;
  part(".vp-verdict").classList.toggle("absent", absent);
}

function redraw() {
  changes += 1;
  sharp = false;
  if (!drawing && pose) drawUntilSharp();
}

function moveTo(next) {
  pose = next;
  movedAt = performance.now();
  redraw();
}

async function drawUntilSharp() {
  drawing = true;
  for (let drawn = -1, rested = 0; !sharp && pose; ) {
    if (flight) {
      const t = Math.min(1, (performance.now() - flight.start) / FLIGHT_MS);
      moveTo(between(flight.from, flight.to, t * t * (3 - 2 * t)));
      if (t === 1) flight = null;
    }
    const moving = performance.now() - movedAt < REST_MS;
    if (!canvas.clientWidth || (moving && drawn === changes)) {
      await pause(canvas.clientWidth ? 4 : 200); // on another tab, or between two moves
      continue;
    }
    // The first frame after any change is a small one, so that it shows at once.
    const widest = drawn === changes ? RESTING_WIDTH : MOVING_WIDTH;
    const width = 4 * Math.round(Math.min(widest, Math.max(MOVING_WIDTH, canvas.clientWidth * devicePixelRatio)) / 4);
    const asked = request({ width, height: (3 * width) / 4, moving });
    rested = drawn === changes ? rested + 1 : 0;
    drawn = changes;
    const reply = await call("frame", asked);
    if (!reply) {
      if (drawn === changes) break;
      continue;
    }
    showing = showing.then(() => show(reply, asked)); // decoded while the next one is being drawn
    sharp = (reply.sharp || rested >= MOST_RESTING_FRAMES) && drawn === changes;
  }
  drawing = false;
}

async function show(reply, asked) {
  const text = atob(reply.jpeg), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const image = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
  shown?.image.close();
  shown = { image, pose: asked.pose };
  paint();
  showRate(asked.moving, reply.samples, asked);
}

function showRate(moving, samples, asked) {
  frameTimes = moving ? [...frameTimes.slice(-19), performance.now()] : [];
  const rate = (1000 * (frameTimes.length - 1)) / (frameTimes.at(-1) - frameTimes[0]);
  part(".vp-rate").textContent = moving ? `1 SPP${rate ? ` · ${rate.toFixed(0)} frames/s` : ""}` : `${samples} samples`;
  canvas.dataset.frames = Number(canvas.dataset.frames ?? 0) + 1;
  canvas.dataset.text = asked.selection.text;
}

function paint() {
  if (!shown || !up) return;
  const { width, height } = shown.image;
  if (canvas.width !== width) Object.assign(canvas, { width, height });
  context2d.drawImage(shown.image, 0, 0);
  if (selection.mode !== "highlight") return;
  const place = (point) => projected(shown.pose, up, point)?.map((x, i) => x * width + [width, height][i] / 2);
  instances.forEach((instance, rank) => {
    if (rank !== (selection.instance ?? 0)) return;
    context2d.beginPath();
    const corners = instance.corners.map(place);
    corners.forEach((from, n) => {
      for (const to of [1, 2, 4].filter((bit) => !(n & bit)).map((bit) => corners[n | bit])) {
        if (from && to) context2d.moveTo(...from), context2d.lineTo(...to);
      }
    });
    const peak = place(instance.peak), radius = width / 80;
    if (peak) context2d.moveTo(peak[0] + radius, peak[1]), context2d.arc(...peak, radius, 0, 2 * Math.PI);
    context2d.setLineDash(instance.guess ? [width / 120] : []);
    for (const [strokeStyle, lineWidth] of [["#0007", width / 220], ["#fff", width / 520]]) {
      Object.assign(context2d, { strokeStyle, lineWidth }).stroke();
    }
  });
}

function flyTo(to) {
  flight = { from: pose, to, start: performance.now() };
  redraw();
}

function listInstances() {
  const button = (words, rank, title) => {
    const made = Object.assign(document.createElement("button"), { textContent: words, title });
    made.setAttribute("aria-pressed", selection.instance === rank);
    made.onclick = () => choose(rank);
    return made;
  };
  const each = instances.map((instance, rank) => {
    const words = instance.guess ? "Show the best guess" : `#${rank + 1} · ${instance.score.toFixed(2)}`;
    return button(selection.clicked === null ? words : "Fly to it", rank, `${instance.gaussians.toLocaleString()} Gaussians`);
  });
  part(".vp-instances").replaceChildren(...(each.length > 1 ? [button("All", null, "Every instance")] : []), ...each);
}

function choose(rank) {
  selection = { ...selection, instance: rank };
  listInstances();
  if (rank === null) redraw();
  else flyTo(instances[rank].pose);
}

// Fetches and shows the answer for the selection. If `isNew`, the camera flies to a best match that is out of view.
async function ask(isNew) {
  const question = ++questions, name = selection.clicked === null ? `“${selection.text.trim()}”` : "";
  if (isNew) instances = [];
  listInstances();
  redraw();
  if (selection.clicked === null && !selection.text.trim()) {
    part(".vp-legend").hidden = true;
    return showStatus("Type what you are looking for, or click something.");
  }
  showStatus("Looking…");
  const frames = canvas.dataset.frames;
  for (let waited = 0; canvas.clientWidth && canvas.dataset.frames === frames && drawing && waited < 100; waited++) await pause(10);
  const reply = question === questions && (await call("answer", request()));
  if (question !== questions) return;
  if (!reply) return void (part(".vp-legend").hidden = true);
  instances = reply.instances.map((instance) => ({ ...instance, guess: !reply.found }));
  const score = `score ${reply.score.toFixed(2)}`, level = `${LEVELS[reply.level]} level`;
  if (!name) showStatus(`Selected, at the ${level}.`);
  else if (reply.found) showStatus([`Found ${name}: ${score}, ${level}.`, ...reply.notes].join(" "));
  else showStatus([`Not found: ${name} (${score}).`, ...reply.notes].join(" "), true);
  part(".vp-legend").hidden = !reply.found || selection.mode !== "highlight";
  listInstances();
  paint();
  if (isNew && reply.found && instances.length && !instances[0].in_view) flyTo(instances[0].pose);
}

// Moves the camera to the chosen view. Returns false if the request failed or a newer one replaced it.
async function stand() {
  const turn = ++stands, reply = await call("stand", { scene: selection.scene, view });
  if (!reply || turn !== stands) return false;
  ({ pose, up } = reply);
  flight = null;
  home = axesOf(pose, up).distance;
  redraw();
  return true;
}

// Gradio's controls call these.
window.viewport = {
  // Resolves to the current selection and pose, once any new scene or view has loaded.
  async settled() {
    await standing;
    return pose ? request({ pose: flight?.to ?? pose }) : null;
  },
  async set(next) {
    const { view: nextView = view, ...rest } = next, before = selection;
    if (!before && !rest.scene) return;
    selection = { text: "", clicked: null, mode: "highlight", ...before, ...rest };
    const isNew = "text" in rest || selection.scene !== before?.scene;
    if (isNew) selection.clicked = null;
    if (isNew || "level" in rest || "threshold" in rest) selection.instance = null;
    if (selection.scene !== before?.scene) (pose = shown = null), (view = rest.view ?? "");
    else view = nextView;
    if ((!pose || "view" in next) && !(await (standing = stand()))) return;
    if (isNew || !("view" in next)) ask(isNew);
  },
};

const pointers = new Map();
let travelled = 0;

function steer(next) {
  flight = null;
  part(".vp-hint").hidden = true;
  moveTo(next);
}

canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  travelled = pointers.size || event.button ? Infinity : 0;
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
};
canvas.onpointermove = (event) => {
  const from = pointers.get(event.pointerId), to = [event.clientX, event.clientY];
  if (!from || !pose) return;
  pointers.set(event.pointerId, to);
  travelled += Math.hypot(to[0] - from[0], to[1] - from[1]);
  if (travelled < CLICK_PIXELS) return;
  const [x, y] = [0, 1].map((i) => (to[i] - from[i]) / canvas.clientWidth);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  if (other) {
    const apart = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    steer(zoomed(panned(pose, up, x / 2, y / 2), up, apart(from) / apart(to), home));
  } else if (event.buttons !== 1 || event.shiftKey) steer(panned(pose, up, x, y));
  else steer(orbited(pose, up, 3 * x, 3 * y));
};
canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointerup = async (event) => {
  if (!pointers.delete(event.pointerId) || travelled >= CLICK_PIXELS || !pose) return;
  const share = (offset, size) => Math.max(0, Math.min(1, offset / size));
  const point = [share(event.offsetX, canvas.clientWidth), share(event.offsetY, canvas.clientHeight)];
  if (selection.mode !== "highlight") return; // what is under the pointer may be hidden
  const reply = await call("pick", request({ point }));
  if (!reply) return;
  selection = { ...selection, clicked: reply.clicked, instance: null };
  instances = [];
  ask(false);
};
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    if (pose) steer(zoomed(pose, up, Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.0012)), home));
  },
  { passive: false },
);
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
  const factor = { "+": 0.9, "=": 0.9, "-": 1.1 }[event.key];
  if (!pose || !(step || factor) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (factor) steer(zoomed(pose, up, factor, home));
  else steer((event.shiftKey ? panned : orbited)(pose, up, ...scaled(step, 0.06)));
};
