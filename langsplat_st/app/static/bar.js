// The query, the scene and the view, which apply to every tab.

const EXAMPLE_SIDE = 448, LONGEST_EXAMPLE = 600_000, RELIST_MS = 5000;
const text = part("input"), scenes = part("#bar-scene"), views = part("#bar-view");
const list = (select, options) => select.replaceChildren(...options.map(([words, value]) => new Option(words, value)));
let described = null;

function askText(words) {
  text.value = words;
  app.set({ problems: { ...app.state.problems, picture: "" } });
  app.ask(words.trim() ? { text: words.trim(), seen_from: app.state.camera?.pose } : {});
}

async function askPicture(file) {
  const asked = app.state.asked, image = await createImageBitmap(file).catch(() => null);
  if (asked !== app.state.asked) return;
  app.set({ problems: { ...app.state.problems, picture: image ? "" : `${file.name} is not a picture that this browser can read.` } });
  if (!image) return;
  app.ask({ picture: reduced(image, EXAMPLE_SIDE) });
}

// A data URL that the server accepts. Transparency is kept, for the server decides what lies behind it.
function reduced(image, side) {
  const scale = Math.min(1, side / Math.max(image.width, image.height));
  const canvas = made("canvas", { width: Math.ceil(scale * image.width), height: Math.ceil(scale * image.height) });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const isOpaque = context.getImageData(0, 0, canvas.width, canvas.height).data.every((value, at) => at % 4 < 3 || value === 255);
  const url = isOpaque ? canvas.toDataURL("image/jpeg", 0.9) : canvas.toDataURL("image/png");
  return url.length <= LONGEST_EXAMPLE ? url : reduced(image, 0.75 * side);
}

function showView() {
  const view = (views.value = app.state.view || (described?.first ?? ""));
  const queries = described?.labelled.find(([name]) => name === view)?.[1] ?? [];
  const buttons = queries.map((query) => made("button", { type: "button", onclick: () => askText(query) }, query));
  part(".bar-labelled").replaceChildren(...(buttons.length ? ["Labelled in this view:", ...buttons] : []));
}

part("form").onsubmit = (event) => {
  event.preventDefault();
  if (text.value.trim() || !app.state.question.picture) askText(text.value);
};
part(".bar-picture").onclick = () => {
  made("input", { type: "file", accept: "image/*", onchange: ({ target }) => askPicture(target.files[0]) }).click();
};
text.onpaste = ({ clipboardData: { files } }) => void (files.length && askPicture(files[0]));
scenes.onchange = () => app.set({ scene: scenes.value });
views.onchange = () => app.set({ view: views.value });
text.focus({ preventScroll: true });

// Another visitor may add a scene at any time.
setInterval(() => document.hidden || app.set({ listings: app.state.listings + 1 }), RELIST_MS);
app.derive(({ listings }) => ({ listings }), server.scenes, (reply) => {
  if (!reply?.names || app.same(reply.names, app.state.names)) return;
  list(scenes, reply.names.map((name) => [name, name]));
  const first = reply.names.includes(app.earlier.scene) ? app.earlier : { scene: reply.names[0] };
  app.set({ names: reply.names, ...(!app.state.scene && first) });
  scenes.value = app.state.scene;
});
app.derive(({ scene }) => scene && { scene }, server.views, (reply) => {
  scenes.value = app.state.scene;
  described = reply?.views ? reply : null;
  const labelled = new Set(described?.labelled.map(([name]) => name));
  list(views, described?.views.map((name) => [labelled.has(name) ? `${name} (labelled)` : name, name]) ?? []);
  showView();
});
app.watch(({ view }) => view, showView);
// Words that are no longer the question must not stay in the box.
app.watch(({ question }) => question, ({ text: words, click, thing, picture }) => {
  if (!words && (click || thing || picture)) text.value = "";
});
app.watch(({ offline, problems }) => (offline ? "The server does not answer. Trying again…" : problems.picture), (words) => say(".bar-note", words, true));

const scoring = ({ scoring, scene, view, question, asked }) => (scoring ? { scene, view, text: question.text, asked } : null);
app.derive(scoring, server.score, (reply) => {
  say(".bar-score", reply?.error ?? reply?.words, reply?.error);
  showPicture(".bar-strip", reply?.picture);
});
app.watch(({ tab }) => tab, (tab) => part(".bar-strip").classList.toggle("elsewhere", tab !== "evaluate"));
