// Sorted, plain and resolved rendering of Explore's camera, side by side.

function inputsOf({ tab, camera, scene, question, version, level, depth, show, spp, problems }) {
  if (tab !== "compare" || !camera || problems.spp) return null;
  return { selection: { scene, ...question, level, depth }, version, pose: camera.pose, show, spp };
}

app.derive(inputsOf, server.compared, (reply, inputs) => {
  element.querySelectorAll("img").forEach(({ alt }, i) => showPicture(`[alt="${alt}"]`, reply?.pictures?.[i]));
  showTable("table", reply?.table);
  say(".note", reply ? (reply.error ?? reply.note) : inputs ? "Rendering…" : app.state.problems.spp, reply?.error || !inputs);
});
