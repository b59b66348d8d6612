// Mending the selection, and the files that can be downloaded.

const offer = (status, list, waiting) => (reply, inputs) => {
  say(status, reply ? reply.error : inputs && waiting, reply?.error);
  const link = ({ url, name, about }) => made("a", { href: url, download: name }, name, made("small", {}, about));
  part(list).replaceChildren(...(reply?.files ?? []).map(link));
};

part(".tools-mend").onclick = () => app.set({ edits: app.state.edits ? null : [], adding: true, tool: null });
part(".tools-add").onclick = () => app.set({ adding: true });
part(".tools-remove").onclick = () => app.set({ adding: false });
part(".tools-undo").onclick = () => app.set({ edits: app.state.edits.slice(0, -1) });
part(".tools-cut").onclick = () => app.set({ cut: app.state.cut + 1 });
part(".tools-share").onclick = () => app.set({ page: app.state.page + 1 });

app.watch(({ problems }) => problems.threshold, (words) => say(".tools-note", words, true));
app.watch(({ edits, adding, question }) => [edits?.length, adding, question, app.canEdit()], ([count, adding, question, isSaved]) => {
  const mending = count !== undefined;
  part(".tools-mend").textContent = !mending ? "Mend" : isSaved ? "Done mending" : "Discard mending";
  part(".tools-mend").disabled = !Object.values(question).some(Boolean);
  part(".tools-mending").hidden = !mending;
  part(".tools-add").ariaPressed = adding;
  part(".tools-remove").ariaPressed = !adding;
  Object.assign(part(".tools-undo"), { disabled: !count, hidden: isSaved });
});
app.derive(
  ({ cut }) => (cut ? { selection: app.selection(), cut } : null),
  server.cut_out,
  offer(".tools-cutting", ".tools-files", "Cutting…"),
);
app.derive(
  ({ page }) => (page ? { selection: app.selection(), page } : null),
  server.shared_page,
  offer(".tools-sharing", ".tools-page", "Listing the things, and packing the scene…"),
);
for (const button of part(".tools-export").querySelectorAll("button")) {
  button.onclick = () => app.set({ exported: { suffix: button.textContent, at: Date.now() } });
}
app.derive(({ exported, scene }) => exported && { scene, ...exported }, server.exported, offer(".tools-exporting", ".tools-exported", "Exporting…"));
