// Starts and follows the server's one build. The server owns its state, so a reloaded page finds it again.

const POLL_MS = 700, IDLE = "Everyone who can open this page will see the scene, also after a restart.";
// The secret that lets this browser cancel its own build.
const owner = (window.buildOwner = localStorage.langsplatOwner ??= crypto.getRandomValues(new Uint32Array(4)).join("-"));
let status = null, outdated = localStorage.langsplatSeen; // `outdated` names the last outcome that the visitor has seen and moved on from
let awaited = false;

function show() {
  const { running, mine, done, words, outcome } = status ?? {}, isNews = outcome && outcome.key !== outdated;
  part(".building-start").disabled = Boolean(running);
  part(".building-cancel").disabled = !(running && mine);
  Object.assign(part("progress"), { hidden: !running, value: done ?? 0 });
  say("#building", running ? words : isNews ? outcome.words : IDLE, !running && isNews && outcome.failed);
}

function moveOn() {
  outdated = localStorage.langsplatSeen = status?.outcome?.key;
  show();
}

async function follow() {
  for (; ; await app.pause(POLL_MS)) {
    if (status && !status.running && !awaited && app.state.tab !== "scenes") continue;
    status = await app.call(server.status, { owner });
    const { outcome, running, mine } = status, isNews = outcome && outcome.key !== outdated;
    if (awaited && isNews) app.set({ listings: app.state.listings + 1 });
    // A visitor who has gone on to another tab is not taken away from the scene that they are looking at.
    if (awaited && isNews && outcome.scene && app.state.tab === "scenes") app.set({ scene: outcome.scene });
    awaited = running ? mine : awaited && !isNews;
    show();
  }
}

part(".building-start").onclick = () => (moveOn(), (awaited = true), trigger("click"));
part(".building-cancel").onclick = () => app.call(server.cancel, { owner });
app.watch(({ upload }) => upload, (upload) => upload && moveOn());
follow();
