// The inventory: a thumbnail for each thing, and the floor plan. A click on either selects the thing and flies to it.

let listed = null, fetching = Promise.resolve();

// Thumbnails are drawn one at a time, as they scroll into view.
const thumbnails = new IntersectionObserver((changes) => {
  for (const { target: image } of changes.filter((change) => change.isIntersecting)) {
    thumbnails.unobserve(image);
    const asked = { scene: app.state.scene, thing: Number(image.dataset.id) };
    fetching = fetching.then(async () => {
      const reply = await app.call(server.thumbnail, asked, () => image.isConnected);
      if (reply?.picture) image.src = reply.picture;
    });
  }
});

function choose(thing) {
  app.moveTo(thing.pose, true);
  app.ask({ thing: thing.id });
  document.querySelector(".vp-stage").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

function mark() {
  const words = part("input").value.trim().toLowerCase();
  for (const thing of listed ?? []) {
    for (const button of thing.buttons) {
      button.ariaPressed = thing.id === app.state.question.thing;
      button.hidden = !thing.name.includes(words);
    }
  }
}

function showThings(reply, inputs) {
  listed = reply?.things;
  const words = listed ? `${listed.length} things, the surest first. A question mark means that one is doubtful.` : reply?.error;
  say(".things-status", words ?? (inputs && "Listing the things…"), reply?.error);
  part(".things-both").hidden = !listed?.length;
  showPicture(".things-plan img", reply?.plan);
  thumbnails.disconnect();
  for (const thing of listed ?? []) {
    const image = made("img", { alt: "" }), name = `${thing.name}${thing.doubtful ? "?" : ""} #${thing.id}`, onclick = () => choose(thing);
    const dot = made("button", { title: name, tabIndex: -1, onclick });
    image.dataset.id = thing.id;
    thumbnails.observe(image);
    Object.assign(dot.style, { left: `${100 * thing.place[0]}%`, top: `${100 * thing.place[1]}%` });
    thing.buttons = [made("button", { onclick }, image, name), dot];
  }
  [".things-list", ".things-dots"].forEach((name, i) => part(name).replaceChildren(...(listed ?? []).map((t) => t.buttons[i])));
  mark();
}

part("details").ontoggle = () => app.set({ listing: part("details").open });
part("input").oninput = mark;
app.derive(({ listing, scene }) => (listing && scene ? { scene } : null), server.inventory, showThings);
app.watch(({ question }) => question.thing, mark);
