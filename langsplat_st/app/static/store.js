// The one owner of what a visitor is looking at. Every part of the page is drawn from `app.state`, and nothing else
// remembers a scene or an answer. This file comes before each part's script; the first copy to run makes the store.
// Whatever a visitor typed reaches the page through textContent alone.

const app = (window.app ??= (() => {
  const INITIAL = {
    tab: "explore", offline: false, problems: {}, listings: 0, upload: 0,
    names: [], scene: null, log: null, version: "", chosen: [], tool: null, into: 0, mayBeGone: false,
    view: "", camera: null, walking: false, flights: 0,
    question: {}, asked: 0, level: 0, threshold: 0.5, instance: 0, guess: false, edits: null, adding: true,
    mode: "highlight", depth: "center", show: "color", spp: 1, methods: [0, 1, 4, -1], seeds: 2,
    // What the visitor has asked the server to make.
    cut: 0, page: 0, exported: null, listing: false, scoring: false, evaluation: null, evaluated: null, strip: 0,
  };
  // A field returns to its initial value when any of these others changes, unless it is set at the same time.
  const ANSWER = ["scene", "question", "level", "threshold"];
  const DEPENDS_ON = {
    view: ["scene"],
    camera: ["scene", "view"],
    log: ["scene"],
    version: ["scene"],
    mayBeGone: ["question"],
    instance: ANSWER,
    guess: ANSWER,
    edits: ["scene", "question", "instance"],
    cut: [...ANSWER, "instance", "guess", "edits", "version"],
    page: [...ANSWER, "version", "edits"],
    exported: ["scene", "version"],
    scoring: ["scene", "view", "question"],
    evaluation: ["scene"],
    strip: ["evaluation"],
  };
  const RETRY_MS = 1000, watchers = [];
  const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

  return {
    state: INITIAL,
    earlier: JSON.parse(sessionStorage.langsplat ?? "{}"), // what this tab showed before a reload
    same,
    canEdit: () => Boolean(app.state.log && !app.state.log.why_not),
    pause: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),

    set(change) {
      const before = app.state, next = { ...before, ...change };
      // Words and pictures can be asked of another scene. A click or an id means nothing there.
      if (next.scene !== before.scene) next.question = { text: next.question.text, picture: next.question.picture };
      for (const [field, causes] of Object.entries(DEPENDS_ON)) {
        if (!(field in change) && causes.some((cause) => !same(before[cause], next[cause]))) next[field] = INITIAL[field];
      }
      // Merging outlasts the choice of the second thing. Moving does not.
      const isOver = next.scene !== before.scene || (next.tool === "move" && !same(before.question, next.question));
      if (isOver && !("tool" in change)) next.tool = null;
      app.state = next;
      const evaluation = next.scene ? next.evaluation && { ...next.evaluation, is_earlier: true } : app.earlier.evaluation;
      sessionStorage.langsplat = JSON.stringify({ scene: next.scene ?? app.earlier.scene, evaluation });
      for (const watcher of watchers) watcher();
    },

    // Keeps the last valid number, and a message for as long as the box holds anything else.
    setNumber(name, label, value, low, high) {
      const whole = Number.isInteger(low), valid = value !== null && value >= low && value <= high && (!whole || Number.isInteger(value));
      const problem = valid ? "" : `${label} needs a ${whole ? "whole " : ""}number from ${low} to ${high}.`;
      app.set({ problems: { ...app.state.problems, [name]: problem }, ...(valid && { [name]: value }) });
    },

    ask(question) {
      app.set({ question, asked: app.state.asked + 1, scoring: Boolean(question.text) });
    },

    moveTo(pose, flying = false) {
      const { camera, flights } = app.state;
      if (camera) app.set({ camera: { ...camera, pose }, flights: flights + flying });
    },

    selection({ scene, question, level, threshold, instance, guess, edits } = app.state) {
      return { scene, ...question, level, threshold, instance, guess, edits };
    },

    // Calls react(inputs) now, and whenever inputsOf(state) changes.
    watch(inputsOf, react) {
      let last;
      const watcher = () => {
        const inputs = inputsOf(app.state), key = JSON.stringify(inputs) ?? "";
        if (key !== last) (last = key), react(inputs);
      };
      watchers.push(watcher);
      watcher();
    },

    // Calls the server, and tries again while it is unreachable and `wanted()`. Gives null if no longer wanted.
    async call(method, data, wanted = () => true) {
      while (wanted()) {
        const reply = await method(data).catch(() => null), offline = !reply || "detail" in reply;
        if (Boolean(offline) !== app.state.offline) app.set({ offline: Boolean(offline) });
        if (!offline) return wanted() ? reply : null;
        await app.pause(RETRY_MS);
      }
      return null;
    },

    // Keeps a part of the page equal to the server's reply for inputsOf(state), which may be null for "nothing".
    // When they change, show(null, inputs) takes the old reply away at once, and a late one is never shown.
    // A request waits up to a second for the one before, so that a dragged slider sends few.
    derive(inputsOf, method, show) {
      let latest = 0, running = Promise.resolve();
      app.watch(inputsOf, (inputs) => {
        const turn = ++latest;
        show(null, inputs);
        if (!inputs) return;
        running = Promise.race([running, app.pause(RETRY_MS)]).then(async () => {
          const reply = await app.call(method, inputs, () => turn === latest);
          if (reply) show(reply, inputs);
        });
      });
    },
  };
})());

const part = (name) => element.querySelector(name);
const made = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};

function say(name, words, isProblem = false) {
  part(name).textContent = words ?? "";
  part(name).classList.toggle("problem", Boolean(isProblem));
}

function showPicture(name, url) {
  part(name).hidden = !url;
  if (url) part(name).src = url;
  else part(name).removeAttribute("src");
}

function showTable(name, [header, ...rows] = []) {
  const row = (tag) => (cells) => made("tr", {}, ...cells.map((cell) => made(tag, {}, cell)));
  part(name).replaceChildren(...(header ? [row("th")(header), ...rows.map(row("td"))] : []));
}
