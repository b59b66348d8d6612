// The inventory: a thumbnail and a name for each thing, and the floor plan. A click selects a thing and flies to it.

let listed = null, listedScene = null, fetching = Promise.resolve();
const pictures = new Map(); // by a thing's id and pose, so that an edit redraws only those that it moves

// Thumbnails are drawn one at a time, as they scroll into view.
const thumbnails = new IntersectionObserver((changes) => {
  for (const { target: image } of changes.filter((change) => change.isIntersecting)) {
    thumbnails.unobserve(image);
    const asked = { scene: app.state.scene, thing: image.thing.id };
    fetching = fetching.then(async () => {
      const reply = await app.call(server.thumbnail, asked, () => image.isConnected);
      if (reply?.picture) pictures.set(image.thing.key, (image.src = reply.picture));
    });
  }
});

function choose(thing) {
  app.moveTo(thing.pose, true);
  app.ask({ thing: thing.id });
  document.querySelector(".vp-stage").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

// The filter takes a name, a room or an id.
function mark() {
  const words = part("input[type=search]").value.trim().toLowerCase(), chosen = app.state.chosen.map(({ id }) => id);
  for (const { id, name, room, card, button, dot, box } of listed ?? []) {
    button.ariaPressed = dot.ariaPressed = chosen.includes(id);
    box.readOnly = !app.canEdit();
    card.hidden = dot.hidden = !(words.replace("#", "") === String(id) || [name, room].some((text) => text?.toLowerCase().includes(words)));
  }
}

function addParts(thing, size) {
  const image = made("img", { alt: "", thing }), title = `${thing.name} #${thing.id}`, onclick = () => choose(thing);
  thing.key = JSON.stringify([listedScene, thing.id, thing.pose]);
  if (pictures.has(thing.key)) image.src = pictures.get(thing.key);
  else thumbnails.observe(image);
  const save = () => {
    const name = thing.box.value.trim(), selection = { scene: listedScene, thing: thing.id };
    if (!name) thing.box.value = thing.name;
    else if (name !== thing.name) app.edit({ action: "rename", name: (thing.name = name), leavesSelection: true }, () => selection);
  };
  thing.box = made("input", { type: "text", value: thing.name, maxLength: 100, ariaLabel: `The name of #${thing.id}`, onblur: save });
  thing.box.onkeydown = ({ key }) => void (key === "Enter" && save());
  thing.button = made("button", { title, onclick }, image, `#${thing.id}${thing.doubtful ? "?" : ""} ${thing.room ?? ""}`);
  thing.card = made("div", {}, thing.button, thing.box);
  thing.dot = made("button", { title, tabIndex: -1, onclick });
  Object.assign(thing.dot.style, { left: `${100 * thing.place[0]}%`, top: `${100 * thing.place[1]}%`, width: `${100 * size}%` });
}

function showThings(reply, inputs) {
  // After an edit, the old list stays until the new one has come, and its cards keep their order.
  const old = inputs?.scene === listedScene ? (listed ?? []) : [];
  if (!reply && old.length) return;
  const typing = old.find(({ box }) => box === document.activeElement), places = new Map(old.map(({ id }, place) => [id, place]));
  [listed, listedScene] = [reply?.things?.sort((a, b) => (places.get(a.id) ?? -1) - (places.get(b.id) ?? -1)), inputs?.scene];
  const advice = app.canEdit() ? " Type over a name to correct it." : "";
  const words = listed ? `${listed.length} things. A question mark means that one is doubtful.${advice}` : reply?.error;
  say(".things-status", words ?? (inputs && "Listing the things…"), reply?.error);
  part(".things-both").hidden = !listed?.length;
  showPicture(".things-plan img", reply?.plan);
  thumbnails.disconnect();
  for (const thing of listed ?? []) addParts(thing, reply.mark);
  // A name that is being typed is neither saved nor lost.
  const again = typing && listed?.find(({ id }) => id === typing.id);
  if (again) typing.box.onblur = null;
  part(".things-list").replaceChildren(...(listed ?? []).map(({ card }) => card));
  part(".things-dots").replaceChildren(...(listed ?? []).map(({ dot }) => dot));
  mark();
  if (again) {
    again.box.focus({ preventScroll: true });
    if (typing.box.value !== typing.name) again.box.value = typing.box.value;
    again.box.setSelectionRange(typing.box.selectionStart, typing.box.selectionEnd);
  }
}

part("details").ontoggle = () => app.set({ listing: part("details").open });
part("input[type=search]").oninput = mark;
app.derive(({ listing, scene, version }) => (listing && scene && version ? { scene, version } : null), server.inventory, showThings);
app.watch(({ chosen, log }) => [chosen, log?.why_not], mark);
