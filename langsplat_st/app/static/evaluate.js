// Runs the LERF protocol on the scene, and shows its table and pictures.

let labelled = false;
const start = part("button"), queries = part("select");

function allow() {
  const { problems, methods, scene } = app.state, problem = problems.seeds || (methods.some((spp) => spp >= 0) ? "" : "Choose a method.");
  start.disabled = !labelled || Boolean(problem) || part(".evaluate-status").dataset.running === scene;
  say(".evaluate-problem", problem, true);
}

async function showProgress(run) {
  const running = () => app.state.evaluation?.run === run && part(".evaluate-status").dataset.running;
  for (await app.pause(300); running(); await app.pause(500)) {
    const reply = await app.call(server.progress, { run }, running);
    if (reply?.words) say(".evaluate-status", reply.words);
  }
}

start.onclick = () => {
  const { methods, seeds } = app.state, run = crypto.getRandomValues(new Uint32Array(4)).join("-");
  app.set({ evaluation: { methods, seeds, run } });
};
queries.onchange = () => app.set({ strip: Number(queries.value) });

app.watch(({ problems, methods }) => [problems.seeds, methods], allow);
app.derive(({ scene }) => scene && { scene }, server.about, (reply) => {
  labelled = reply?.labelled;
  say(".evaluate-about", reply?.error ?? reply?.words, reply?.error);
  allow();
});
app.derive(({ scene, evaluation }) => evaluation && { scene, ...evaluation }, server.run, (reply, inputs) => {
  part(".evaluate-status").dataset.running = inputs && !reply ? inputs.scene : "";
  say(".evaluate-status", reply ? (reply.error ?? reply.words) : inputs && "Starting…", reply?.error);
  part(".evaluate-results").hidden = !reply?.table;
  showTable("table", reply?.table);
  showPicture(".evaluate-plot", reply?.plot);
  queries.replaceChildren(...(reply?.queries ?? []).map((name, index) => new Option(name, index)));
  allow();
  if (inputs && !reply) showProgress(inputs.run);
  if (reply?.table) app.set({ evaluated: inputs.run });
});
const stripOf = ({ evaluation, evaluated, strip }) => (evaluation?.run === evaluated ? { run: evaluated, strip } : null);
app.derive(stripOf, server.strip, (reply) => {
  showPicture("#strip img", reply?.picture);
  say("#strip p", reply?.error, true);
});
