// The picture of the scene, and the answer that is drawn on it.
// Only one frame is requested at a time, for the latest pose, so a slow server skips poses instead of lagging.

const MOVING_WIDTH = 640, RESTING_WIDTH = 1120, REST_MS = 140, FLIGHT_MS = 700;
const FARTHEST = 4; // a drag takes a thing no more than this many times as far from the camera
const LEVELS = ["", "subpart", "part", "whole"];

const canvas = part("canvas"), context2d = canvas.getContext("2d", { alpha: false });
const visitor = crypto.getRandomValues(new Uint32Array(4)).join("-");

let answer = null; // the server's reply for the present selection, and that selection
let awaitingAnswer = false; // sharpening stops meanwhile, to leave the server's cores to the answer
let shown = null; // the picture on the canvas, and the request that it answers
let shift = null; // how far the selection has been dragged, until its move has been answered
let flight = null, movedAt = 0, changes = 0, drawing = false, frameTimes = [], received = 0, flownFor = "";

const questionOf = ({ scene, text, click, thing, picture }) => [scene, text, click, thing, picture];
const isVisible = () => canvas.clientWidth > 0 && !document.hidden;

// While a changed setting is being answered, the answer before it stays. A new question takes it away.
function drawnSelection() {
  const { scene, mode, depth } = app.state;
  return { ...(answer?.selection ?? { scene }), mode, depth, version: app.state.version };
}

function redraw() {
  changes += 1;
  if (!drawing) drawUntilSharp();
}

async function drawUntilSharp() {
  drawing = true;
  for (let drawn = -1, samples = 0, sharp = false; app.state.camera && !(sharp && drawn === changes); ) {
    const t = flight ? (performance.now() - flight.start) / FLIGHT_MS : 1;
    if (flight) (changes += 1), (movedAt = performance.now());
    const pose = t < 1 ? between(flight.from, app.state.camera.pose, t) : ((flight = null), app.state.camera.pose);
    const moving = performance.now() - movedAt < REST_MS, isNew = drawn !== changes;
    if (!isVisible() || ((moving || awaitingAnswer) && !isNew)) {
      await app.pause(isVisible() ? 4 : 200);
      continue;
    }
    // The first frame after any change is a small one, so that it shows at once.
    const width = 4 * Math.round(Math.min(isNew ? MOVING_WIDTH : RESTING_WIDTH, Math.max(MOVING_WIDTH, canvas.clientWidth * devicePixelRatio)) / 4);
    const asked = { selection: drawnSelection(), pose, visitor, width, height: (3 * width) / 4, moving, samples: isNew ? 0 : samples };
    drawn = changes;
    const reply = await app.call(server.frame, asked, () => app.same(asked.selection, drawnSelection()));
    if (reply?.picture) show(reply, asked); // decoded while the next one is being drawn
    (samples = reply?.samples ?? 0), (sharp = Boolean(reply?.sharp || reply?.error));
  }
  drawing = false;
}

async function show({ picture, samples }, asked) {
  const number = ++received, text = atob(picture.split(",")[1]), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const image = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
  if (number < shown?.number || !app.same(asked.selection, drawnSelection())) return image.close();
  shown?.image.close();
  shown = { image, asked, number };
  paint();
  frameTimes = asked.moving ? [...frameTimes.slice(-19), performance.now()] : [];
  const rate = (1000 * (frameTimes.length - 1)) / (frameTimes.at(-1) - frameTimes[0]);
  part(".vp-rate").textContent = asked.moving ? `1 SPP${asked.selection.depth === "volume" ? "" : " resolved"}${rate ? ` · ${rate.toFixed(0)} frames/s` : ""}` : `${samples} samples`;
  canvas.dataset.frames = Number(canvas.dataset.frames ?? 0) + 1;
  canvas.dataset.text = asked.selection.text ?? "";
}

function paint() {
  if (!shown) return context2d.clearRect(0, 0, canvas.width, canvas.height);
  const { width, height } = shown.image, { camera, mode, edits } = app.state;
  if (canvas.width !== width) Object.assign(canvas, { width, height });
  context2d.drawImage(shown.image, 0, 0);
  const boxed = camera && (mode === "highlight" || edits || shift) ? (answer?.boxed ?? []) : [];
  const place = (point) => projected(shown.asked.pose, camera.up, point)?.map((x, i) => x * width + [width, height][i] / 2);
  canvas.dataset.boxes = boxed.length;
  const radius = width / 80, ring = (at) => (context2d.moveTo(at[0] + radius, at[1]), context2d.arc(...at, radius, 0, 2 * Math.PI));
  const stroke = () => {
    context2d.setLineDash(answer.found ? [] : [width / 120]);
    for (const [strokeStyle, lineWidth] of [["#0007", width / 220], ["#fff", width / 520]]) {
      Object.assign(context2d, { strokeStyle, lineWidth }).stroke();
    }
  };
  // In a labelled view, the one ring is on the point that is scored.
  const scored = camera && mode === "highlight" && answer?.ring && place(answer.ring);
  canvas.dataset.ring = scored ? scored.map((x, i) => x / [width, height][i]) : "";
  if (scored) context2d.beginPath(), ring(scored), stroke();
  for (const box of boxed) {
    context2d.beginPath();
    const corners = box.corners.map((corner) => place(shift ? add(corner, shift) : corner)), peak = !answer.ring && !shift && place(box.peak);
    corners.forEach((from, n) => {
      for (const to of [1, 2, 4].filter((bit) => !(n & bit)).map((bit) => corners[n | bit])) {
        if (from && to) context2d.moveTo(...from), context2d.lineTo(...to);
      }
    });
    if (peak && !edits && !answer.selection.click && !answer.selection.thing) ring(peak);
    stroke();
  }
}

function verdictOf({ selection, error, found, score, level, boxed, notes }) {
  if (error) return error;
  if (selection.edits) return ["Mending: click the scene to add or remove a piece.", ...notes].join(" ");
  const [{ id, name, kind } = {}] = boxed, selected = id ? `Selected: ${name} (#${id})${kind === "part" ? ", which is not listed" : ""}.` : "Selected.";
  if (selection.click) return found ? `${selected}${id ? " Click it again for a part." : ""}` : "Nothing is there.";
  if (selection.thing) return selected;
  const what = selection.picture ? "the picture's thing" : `“${selection.text}”`, scored = `score ${score.toFixed(2)}`;
  return [found ? `Found ${what}: ${scored}, ${LEVELS[level]} level.` : `Not found: ${what} (${scored}).`, ...notes].join(" ");
}

function listInstances() {
  const { instance, guess, question } = app.state, instances = answer?.instances ?? [];
  const button = (words, rank, title) => {
    const onclick = () => {
      app.set({ instance: rank, guess: !answer.found });
      if (rank !== null) app.moveTo(instances[rank].pose, true);
    };
    return made("button", { title, onclick, ariaPressed: instance === rank && (answer.found || guess) }, words);
  };
  const each = instances.map(({ score, gaussians }, rank) => {
    const words = !answer.found ? "Show the best guess" : question.click || question.thing ? "Fly to it" : `#${rank + 1} · ${score.toFixed(2)}`;
    return button(words, rank, `${gaussians.toLocaleString()} Gaussians`);
  });
  const whole = answer?.boxed?.length === 1 && answer.boxed[0].whole;
  const others = [each.length > 1 && button("All", null, "Every instance"), whole && made("button", { onclick: () => app.ask({ thing: whole }) }, "Its whole")];
  const focused = [...part(".vp-instances").children].indexOf(document.activeElement);
  part(".vp-instances").replaceChildren(...each, ...others.filter(Boolean));
  part(".vp-instances").children[focused]?.focus();
}

function answered(reply, inputs) {
  const { scene, question, asked, edits, tab, camera } = app.state;
  const before = drawnSelection();
  if (reply?.error && app.state.mayBeGone) return app.set({ question: {} }); // an undo has taken the thing away
  awaitingAnswer = Boolean(inputs && !reply);
  if (reply || !inputs) shift = null;
  if (reply) answer = { ...reply, selection: reply.error ? { scene } : inputs.selection };
  else if (!inputs || !app.same(questionOf(inputs.selection), questionOf(answer?.selection ?? {}))) answer = null;
  const waiting = edits ? "Mending…" : "Looking…";
  const words = reply ? verdictOf(answer) : inputs ? waiting : "Type what you are looking for, or click something.";
  say(".vp-verdict", words, reply && !reply.found);
  showPicture(".vp-example", question.picture);
  showPicture(".vp-sides", edits && answer?.sides);
  part(".vp-sides").classList.toggle("stale", !reply);
  const chosen = (answer?.boxed ?? []).map(({ id, name, kind, room, size }) => ({ id, name, kind, room, size }));
  if (!app.same(chosen, app.state.chosen)) app.set({ chosen });
  listInstances();
  showLegend();
  paint();
  if (!app.same(before, drawnSelection())) redraw();
  // A new answer that is out of view is flown to, unless the visitor has moved since or cannot see the picture.
  if (!reply || flownFor === (flownFor = `${scene} ${asked}`) || question.click || tab !== "explore") return;
  if (reply.found && !reply.in_view && app.same(camera?.pose, reply.pose)) app.moveTo(reply.instances[0].pose, true);
}

function showLegend() {
  const { mode, question, edits } = app.state;
  part(".vp-legend").hidden = !(answer?.found && mode === "highlight" && !edits && (question.text || question.picture));
}

function clicked(point, event) {
  const { edits, adding, mode } = app.state, click = { pose: shown?.asked.pose, point };
  if (!shown) return;
  const mending = { click, adding: adding !== event.altKey }, inside = app.state.chosen.length === 1 ? app.state.chosen[0].id : null;
  if (edits && app.canEdit()) app.edit({ action: "keep" }, () => ({ ...app.selection(), edits: [mending] }));
  else if (edits) app.set({ edits: [...edits, mending] });
  else if (mode === "highlight" || !answer?.found) app.ask({ click, inside }); // otherwise, what is there may be hidden
}

// With the Move tool, a drag takes the selection across the level plane of its foot, as if it were held there.
function dragThing(x, y, isDone) {
  const { camera: { pose, up } } = app.state, corners = answer?.boxed?.[0]?.corners;
  if (!corners) return;
  const foot = corners.filter((_, n) => !(n & 1)).reduce((sum, corner) => add(sum, corner, 0.25), [0, 0, 0]);
  const { forward, right, down } = axesOf(pose, up), from = projected(pose, up, foot), drop = dot(add(foot, pose.eye, -1), up);
  const ray = from && add(add(scaled(forward, focalOf(pose)), right, from[0] + x), down, from[1] + y);
  const reach = ray && drop / dot(ray, up), distance = Math.hypot(...add(foot, pose.eye, -1));
  if (reach > 0 && reach * Math.hypot(...ray) < FARTHEST * distance) shift = add(add(pose.eye, ray, reach), foot, -1);
  paint();
  if (isDone && shift) app.edit({ action: "move", by: shift });
}

const goHome = () => app.moveTo(app.state.camera?.home, true);
const steered = () => app.state.camera && { ...app.state.camera, walking: app.state.walking, carry: app.state.tool === "move" && dragThing };
steerWith(canvas, { camera: steered, steer: app.moveTo, click: clicked, goHome });
part(".vp-home").onclick = goHome;
part(".vp-walk").onclick = () => (app.set({ walking: !app.state.walking }), canvas.focus());

app.watch(({ walking }) => walking, (walking) => {
  part(".vp-walk").ariaPressed = walking;
  part(".vp-hint").textContent = hintFor(walking);
});
app.watch(({ scene }) => scene, () => ((shown = answer = null), (part(".vp-rate").textContent = ""), paint()));
app.watch(({ mode, depth, version }) => [mode, depth, version], () => (showLegend(), redraw()));
let flights = 0;
app.watch(({ camera, flights }) => [camera?.pose, flights], ([, count]) => {
  flight = count > flights && shown ? { from: shown.asked.pose, start: performance.now() } : null;
  (flights = count), (movedAt = performance.now());
  redraw();
});
app.derive(({ scene, view }) => scene && { scene, view }, server.stand, (reply) => {
  if (reply?.error) say(".vp-verdict", reply.error, true);
  else if (reply) app.set({ camera: { pose: reply.pose, home: reply.pose, up: reply.up, walls: reply.walls } });
});
const hasQuestion = ({ text, click, thing, picture }) => text || click || thing || picture;
app.derive(
  (state) => (state.camera && hasQuestion(state.question) ? { selection: app.selection(), asked: state.asked, view: state.view, version: state.version } : null),
  (inputs) => server.answer({ ...inputs, pose: app.state.camera.pose }),
  answered,
);
