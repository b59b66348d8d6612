// Edits of the scene. The server saves each at once, and its log's version tells the other parts to draw again.

const TURN = 15, POLL_MS = 3000;
const name = part(".edits-name input"), height = part(".edits-height input");
let saving = Promise.resolve(), saves = 0;

function showLog(log) {
  if (log?.edits && log.scene === app.state.scene) app.set({ log, version: log.version });
}

// Edits are sent in order, and never twice. Each is about what is selected once those before it are saved.
app.edit = (request, selectionOf = () => app.selection()) => {
  saving = saving.then(async () => {
    const selection = selectionOf(), { asked, question } = app.state;
    say(".edits-note", "Saving…");
    const reply = await server.edit({ ...request, selection }).catch(() => null);
    const error = reply?.log ? "" : (reply?.error ?? "The server did not answer, so that may not be saved.");
    saves += 1;
    say(".edits-note", error, true);
    if (error || selection.scene !== app.state.scene) return;
    const change = { log: reply.log, version: reply.log.version };
    // What a click or a text found is followed by its id, since the edit may change what they find.
    if (asked === app.state.asked && !request.leavesSelection && request.action !== "undo") {
      Object.assign(change, { question: reply.thing ? { thing: reply.thing } : {}, level: app.state.level });
      if (reply.thing) Object.assign(change, { edits: app.state.edits && [], tool: app.state.tool === "move" ? "move" : null });
    }
    app.set(request.action === "undo" && question.thing ? { ...change, mayBeGone: true } : change);
  });
};

function show({ log, chosen, tool }) {
  const [first] = chosen, editable = log && !log.why_not, last = log?.edits.at(-1);
  part(".edits-controls").hidden = !editable;
  for (const control of part(".edits-controls").querySelectorAll("input, button")) control.disabled = !first;
  part(".edits-move").ariaPressed = tool === "move";
  part(".edits-merge").ariaPressed = tool === "merge";
  part(".edits-merge").textContent = chosen.length > 1 ? "Merge these" : "Merge with…";
  Object.assign(part(".edits-undo"), { hidden: !editable, disabled: !last, title: last?.words ?? "" });
  part(".edits-undo").textContent = last ? `Undo: ${last.words}` : "Undo";
  part(".edits-log").hidden = !last;
  part("summary").textContent = `Edits: ${log?.edits.length}`;
  part("ol").replaceChildren(...(log?.edits ?? []).map(({ words }) => made("li", {}, words)));

  const unit = !log?.scale ? "in the file's units" : log.estimated ? "m, by an estimated scale" : "m";
  const size = first?.size.map((side) => Number((side * (log?.scale ?? 1)).toPrecision(2))).join(" × ");
  const about = chosen.length > 1 ? `${chosen.length} things.` : first && `${first.name}${first.room ? `, in the ${first.room}` : ""}: ${size} ${unit}.`;
  const hint = { move: "Drag in the picture to move it.", merge: "Now choose the thing that belongs with it." }[tool];
  say(".edits-about", [about, hint, log?.why_not ?? (first ? "" : "Select something to edit it.")].filter(Boolean).join(" "));
}

const toggle = (tool) => app.set({ tool: app.state.tool === tool ? null : tool, into: app.state.chosen[0].id, edits: null });
part(".edits-name").onsubmit = (event) => {
  event.preventDefault();
  const { chosen } = app.state;
  app.edit({ action: chosen.length === 1 && chosen[0].kind === "part" ? "keep" : "rename", name: name.value });
};
part(".edits-height").onsubmit = (event) => {
  event.preventDefault();
  const metres = Number(height.value.replace(",", ".").replace(/m\s*$/, ""));
  if (metres > 0 && metres < Infinity) app.edit({ action: "height", metres });
  else say(".edits-note", "Give its height in metres, such as 0.85.", true);
};
part(".edits-move").onclick = () => toggle("move");
part(".edits-merge").onclick = () => (app.state.chosen.length > 1 ? app.edit({ action: "merge" }) : toggle("merge"));
part(".edits-left").onclick = () => app.edit({ action: "move", degrees: TURN });
part(".edits-right").onclick = () => app.edit({ action: "move", degrees: -TURN });
part(".edits-remove").onclick = () => app.edit({ action: "remove" });
part(".edits-dismiss").onclick = () => app.edit({ action: "dismiss" });
part(".edits-undo").onclick = () => app.edit({ action: "undo", key: app.state.log.edits.at(-1).key });

app.watch(({ log, chosen, tool }) => ({ log, chosen, tool }), show);
app.watch(({ chosen }) => chosen.map(({ id, name }) => [id, name]), (chosen) => {
  [name.value, height.value] = [chosen[0]?.[1] ?? "", ""];
  if (!chosen.length) return;
  say(".edits-note", "");
  const { tool, into } = app.state;
  if (tool === "merge" && chosen[0][0] !== into) app.set({ tool: null }), app.edit({ action: "merge", other: into });
});

// Another visitor, or a command, may edit the scene at any time.
async function poll() {
  const { scene } = app.state, before = saves;
  if (scene) showLog(await app.call(server.log, { scene }, () => saves === before && scene === app.state.scene));
}
app.watch(({ scene }) => scene, poll);
setInterval(() => document.hidden || app.state.offline || poll(), POLL_MS);
