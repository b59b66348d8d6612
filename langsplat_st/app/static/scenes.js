// The list of scenes, and a preview of the one that is open.

const check = () => part("fieldset").querySelectorAll("input").forEach((input) => (input.checked = input.value === app.state.scene));

app.watch(({ names }) => names, (names) => {
  const radio = (scene) => made("input", { type: "radio", name: "scene", value: scene, onchange: () => app.set({ scene }) });
  part("fieldset div").replaceChildren(...names.map((scene) => made("label", {}, radio(scene), scene)));
  check();
});
app.watch(({ scene }) => scene, check);
app.derive(({ tab, scene }) => (tab === "scenes" && scene ? { scene } : null), server.preview, (reply, inputs) => {
  say(".scenes-about", reply ? (reply.error ?? reply.words) : inputs && "Drawing…", reply?.error);
  showPicture(".scenes-sheet", reply?.picture);
});
