// The shared page: its camera, its list of things, and the loop that sharpens the picture.
// Names and texts reach the page through textContent alone.

const SHARP = 128, FLIGHT_MS = 700, MOST_PIXELS = 2 ** 21, MOST_PER_FRAME = 8;
const USUAL_DISTANCE = 2; // metres to the subject of the home view, if the scene has no scale

const part = (name) => document.querySelector(name);
const data = JSON.parse(part("#data").textContent), { up, home, walls, entries } = data;
const canvas = part("canvas"), search = part("[type=search]");
part("#data").remove();

let lastCameras = []; // those of the two eyes
let tapped = null; // the entry that a second tap deselects
let pose = home, flight = null, chosen = [], renderer = null, drawing = false, changed = true, seed = 0, inHeadset = false;
const pressed = (name) => part(name).getAttribute("aria-pressed") === "true";
const depthMode = () => (pressed("#plane") ? "plane" : "center");

// The field of view is that of a 4:3 frame, which fits inside the canvas.
function cameraOf(pose) {
  const { right, down, forward } = axesOf(pose, up), focal = focalOf(pose) * Math.min(canvas.width, (canvas.height * 4) / 3);
  const size = [canvas.width, canvas.height];
  return { rotation: [right, down, forward], eye: pose.eye, focal: [focal, focal], centre: scaled(size, 0.5), size, near: data.near };
}

function redraw() {
  changed = true;
  canvas.dataset.sharp = false;
  if (!drawing && renderer) drawUntilSharp().catch((error) => ((drawing = false), say(error.message)));
}

async function drawUntilSharp() {
  const gl = canvas.getContext("webgl2");
  drawing = true;
  for (let perFrame = 1; renderer && !inHeadset && (changed || renderer.samples < SHARP); ) {
    const start = performance.now(), t = flight ? Math.min(1, (start - flight.start) / FLIGHT_MS) : 1;
    if (changed) {
      const { clientWidth: width, clientHeight: height } = canvas;
      const scale = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (width * height)));
      const size = [width, height].map((side) => Math.max(1, Math.round(side * scale)));
      if (String(size) !== String([canvas.width, canvas.height])) [canvas.width, canvas.height] = size;
      renderer.samples = 0;
      seed += SHARP;
    }
    changed = t < 1;
    const camera = cameraOf(changed ? between(flight.from, pose, t) : pose);
    for (let i = 0; i < perFrame && renderer.samples < SHARP; i++) renderer.addSample(camera, depthMode(), seed);
    renderer.show();
    part("#samples").textContent = `${renderer.samples} SPP`;
    canvas.dataset.samples = renderer.samples;

    // Wait for the GPU, so that frames cannot pile up. A fast one gets more samples in each frame.
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    do await new Promise(requestAnimationFrame);
    while (gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED);
    gl.deleteSync(fence);
    perFrame = performance.now() - start < 25 ? Math.min(MOST_PER_FRAME, perFrame + 1) : Math.max(1, perFrame - 1);
  }
  drawing = false;
  canvas.dataset.sharp = Boolean(renderer) && !inHeadset;
}

function moveTo(next, flying = false) {
  flight = flying ? { from: pose, start: performance.now() } : null;
  pose = next;
  redraw();
}

function select(next, words) {
  chosen = next;
  const [own, others] = { highlight: [TINTED, MUTED], isolate: [NORMAL, HIDDEN], hide: [HIDDEN, NORMAL] }[part(":checked").value];
  const labels = chosen.flatMap((entry) => entry.labels), looks = new Uint8Array(2 ** 16).fill(labels.length ? others : NORMAL);
  for (const label of labels) looks[label] = own;
  for (const entry of entries) entry.button.setAttribute("aria-pressed", chosen.includes(entry));
  if (words !== undefined) part("#status").textContent = words;
  renderer?.setLooks(looks);
  redraw();
}

function choose(entry, flying) {
  tapped = entry === tapped ? null : entry;
  if (!tapped) return select([], "");
  select([entry], entry.count ? `Selected: ${entry.name}.` : `“${entry.name}” was not found in this scene.`);
  if (flying && entry.pose) moveTo(entry.pose, true);
}

// Lists and selects the entries that have every typed word. Case, accents and a plural s are ignored.
function lookUp() {
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  const fits = (entry) => (word) =>
    word.replace("#", "") === String(entry.id) || plain(`${entry.name} ${entry.room ?? ""}`).includes(word.length > 3 ? word.replace(/e?s$/, "") : word);
  const matches = entries.filter((entry) => words.every(fits(entry)));
  for (const entry of entries) entry.button.parentNode.hidden = !matches.includes(entry);
  const found = matches.filter((entry) => entry.count).length;
  const count = found ? `${found} match${found === 1 ? "" : "es"}.` : `“${matches[0]?.name}” was not found in this scene.`;
  tapped = null;
  if (!words.length) select([], entries.length ? "Choose a thing, here or in the picture." : "This scene has no list of things.");
  else select(matches, matches.length ? count : `No name here has “${search.value.trim()}”.`);
}

function listEntries() {
  const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
  for (const entry of entries) {
    const note = entry.id ? `${entry.room ?? ""} #${entry.id}` : entry.count ? `${entry.count} found` : "not found";
    entry.button = part("ul").appendChild(made("li")).appendChild(made("button", { onclick: () => choose(entry, true) }));
    if (entry.thumbnail) entry.button.append(made("img", { src: entry.thumbnail, alt: "" }));
    entry.button.append(made("span", { textContent: entry.name }), made("small", { textContent: note }));
  }
}

function pick(point) {
  const label = renderer?.labelAt(point), holding = entries.filter((entry) => entry.labels.includes(label));
  choose(holding.find((entry) => entry.id) ?? holding[0], false);
  chosen[0]?.button.scrollIntoView({ block: "nearest" });
}

// Plane depth does not pop as the head turns. One seed keeps the picture steady while the head is still.
async function enterHeadset() {
  if (inHeadset || !renderer) return;
  const unitsAMetre = data.metres ? 1 / data.metres : axesOf(home, up).distance / USUAL_DISTANCE;
  inHeadset = true;
  await visitInHeadset(canvas.getContext("webgl2"), { pose, up, walls, unitsAMetre, mostPixels: MOST_PIXELS }, (camera, buffer, viewport) => {
    if (!renderer) return;
    renderer.samples = 0;
    renderer.addSample({ ...camera, near: data.near }, "plane", seed);
    renderer.show(buffer, viewport);
    lastCameras = [lastCameras.at(-1), camera];
  }).catch((error) => (part("#status").textContent = `VR could not start: ${error.message}`));
  inHeadset = false;
  redraw();
}

function say(words) {
  Object.assign(part("#message"), { textContent: words, hidden: !words });
}

async function start() {
  const gl = canvas.getContext("webgl2", { antialias: false, alpha: false, depth: false, preserveDrawingBuffer: true });
  if (!gl) throw new Error("This page needs WebGL 2, which this browser does not offer. Turn on hardware acceleration, or try another browser.");
  renderer = new Renderer(gl, data.splats, await unpacked(data.splats));
  say("");
  select(chosen);
}

const showHint = () => Object.assign(part("#hint"), { textContent: hintFor(pressed("#walk")), hidden: false });
const goHome = () => moveTo(home, true), begin = () => start().catch((error) => say(error.message));

listEntries();
lookUp();
showHint();
steerWith(canvas, { camera: () => ({ pose, home, up, walls, walking: pressed("#walk") }), steer: moveTo, click: pick, goHome });
search.oninput = lookUp;
search.onkeydown = (event) => {
  if (event.key === "Enter" && chosen[0]?.pose) moveTo(chosen[0].pose, true);
};
part("#modes").onchange = () => select(chosen);
part("#home").onclick = goHome;
part("#vr").onclick = enterHeadset;
navigator.xr?.isSessionSupported("immersive-vr").then((isOffered) => (part("#vr").hidden = !isOffered), () => {});
for (const [name, then] of [["#walk", () => (showHint(), canvas.focus())], ["#plane", redraw]]) {
  part(name).onclick = () => (part(name).setAttribute("aria-pressed", !pressed(name)), then());
}
canvas.addEventListener("webglcontextlost", (event) => {
  event.preventDefault(); // asks the browser to restore it
  renderer = null;
  say("The browser has stopped this page's graphics. If the picture does not come back, reload the page.");
});
canvas.addEventListener("webglcontextrestored", begin);
new ResizeObserver(redraw).observe(canvas);
begin();

function asCamera({ rotation, eye, focal, centre, size: [width, height] }) {
  const viewmat = [...rotation.map((row) => [...row, -dot(row, eye)]), [0, 0, 0, 1]];
  return { viewmat, K: [[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]], width, height };
}

// For scripts. Cameras are in the terms of `ls.Camera`.
window.viewer = {
  get camera() {
    return asCamera(cameraOf(pose));
  },
  get eyes() {
    return lastCameras.filter(Boolean).map(asCamera);
  },
  // The picture of a single sample, as a data URL.
  frame(seed, resolve = true) {
    renderer.samples = 0;
    renderer.addSample(cameraOf(pose), depthMode(), seed, resolve);
    renderer.show();
    const picture = canvas.toDataURL();
    redraw();
    return picture;
  },
};
