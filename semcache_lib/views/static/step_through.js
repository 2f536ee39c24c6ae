// The step-through: plays recordings of the engine on a plane. It decides nothing itself.
function render(element, data) {
  const { add, menu } = semcache;
  const { names, texts } = data;
  const last = names.length - 1;
  element.classList.add("sc-steps");
  add(element, "style", {}, data.css);

  const controls = add(element, "div", { className: "sc-controls" });
  const menus = data.menus.map(({ name, label, options }) => menu(controls, name, label, options, update));
  const player = add(element, "div", { className: "sc-player" });
  const button = (name, onclick) => add(player, "button", { type: "button", name, onclick }, name);
  button("Back", () => stepBy(-1));
  const play = button("Play", () => (timer ? pause() : start()));
  button("Step", () => stepBy(1));
  const clock = add(player, "input", { type: "range", name: "time", min: 0, max: last, value: 0 });
  Object.assign(clock, { ariaLabel: "Time", oninput: () => stepBy(0) });
  const ribbon = add(element, "div", { className: "sc-ribbon", ariaHidden: true });
  const readout = add(element, "p", { className: "sc-readout", ariaLive: "polite" });
  const panels = add(element, "div", { className: "sc-panels" });
  const picture = add(panels, "div");
  const listing = add(add(panels, "div", { className: "sc-output" }), "div", { className: "sc-table" });

  let timer = null;
  function start() {
    if (clock.valueAsNumber === last) clock.value = 0;
    timer = setInterval(() => {
      clock.stepUp();
      if (clock.valueAsNumber === last || !element.isConnected) pause();
      update();
    }, 1200);
    play.textContent = "Pause";
    update();
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }
  function stepBy(steps) {
    pause();
    clock.value = clock.valueAsNumber + steps;
    update();
  }

  function shape(parent, tag, attributes, text = "") {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    node.textContent = text;
    return parent.appendChild(node);
  }

  // The plane, scaled so that its longer side is 360 units whatever the trace's own are.
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => {
    const values = data.places.map((place) => place[axis]);
    return [Math.min(...values) - 1.05 * data.distance, Math.max(...values) + 1.05 * data.distance];
  });
  const scale = 360 / Math.max(right - left, top - bottom);
  const spots = data.places.map(([x, y]) => ({ cx: (x - left) * scale, cy: (top - y) * scale }));
  const viewBox = `0 0 ${(right - left) * scale} ${(top - bottom) * scale}`;
  const plane = shape(picture, "svg", { class: "sc-map", role: "img", viewBox });
  const cross = ({ cx, cy }) => `M${cx - 6} ${cy - 6}l12 12m0 -12l-12 12`;

  const legend = add(picture, "div", { className: "sc-legend" });
  for (const [label, tag, attributes] of [
    ["request", "circle", { class: "sc-request", r: 6 }],
    ["resident", "circle", { class: "sc-resident", r: 7 }],
    ["ghost", "circle", { class: "sc-ghost", r: 7 }],
    ["hit", "path", { class: "sc-hit", d: "M-7 0h14" }],
    ["victim", "path", { class: "sc-victim", d: cross({ cx: 0, cy: 0 }) }],
  ]) {
    const item = add(legend, "span");
    shape(shape(item, "svg", { class: "sc-map", viewBox: "-9 -9 18 18", width: 16 }), tag, attributes);
    item.append(label);
  }

  function drawPlane(time, [server, evicted, residents, ghosts], exact) {
    plane.replaceChildren();
    const r = exact ? 7 : data.distance * scale;
    const draw = (tag, role, request, attributes) =>
      shape(plane, tag, { class: `sc-${role}`, "data-request": request, ...attributes });
    residents.forEach(([request]) => draw("circle", "resident", request, { ...spots[request], r }));
    ghosts.forEach(([request]) => draw("circle", "ghost", request, { ...spots[request], r }));
    if (server !== null) {
      const [from, to] = [spots[time], spots[server]];
      draw("path", "hit", server, { d: `M${from.cx} ${from.cy}L${to.cx} ${to.cy}` });
      shape(plane, "circle", { class: "sc-hit", ...to, r: 5 });
    }
    for (const name of new Set(names)) {
      const spot = spots[names.indexOf(name)];
      const keys = residents.filter(([request]) => names[request] === name).map(([, key]) => key);
      const place = shape(plane, "g", { class: keys.length || name === names[time] ? "" : "sc-faint" });
      shape(place, "circle", { ...spot, r: 3 });
      shape(place, "text", { x: spot.cx, y: spot.cy - 12 }, name);
      shape(place, "text", { x: spot.cx, y: spot.cy + 21, class: "sc-key" }, keys.filter(Boolean).join(", "));
    }
    evicted.forEach((request) => draw("path", "victim", request, { d: cross(spots[request]) }));
    draw("circle", "request", time, { ...spots[time], r: 9 });
  }

  function list(time, [server, , residents, ghosts], keyName) {
    listing.replaceChildren();
    for (const [kind, entries] of [["Resident", residents], ["Ghost", ghosts]]) {
      if (kind === "Ghost" && !entries.length) continue;
      const table = add(listing, "table", { ariaLabel: `${kind}s` });
      const row = (parent, tag, className, cells) => {
        const line = add(parent, "tr");
        cells.slice(0, keyName ? 3 : 2).forEach((cell) => add(line, tag, { className }, String(cell)));
      };
      row(add(table, "thead"), "th", "sc-text", [kind, "Arrived", `Key: ${keyName}`]);
      const body = add(table, "tbody");
      for (const [request, key] of entries) {
        const role = request === server ? "sc-hit" : request === time ? "sc-new" : "";
        row(body, "td", `sc-text ${kind === "Ghost" ? "sc-ghost" : role}`, [names[request], request, key]);
      }
    }
  }

  function narrate(time, [server, evicted, residents], hits) {
    const gap = () => Math.hypot(...data.places[time].map((value, axis) => value - data.places[server][axis]));
    const stored = residents.some(([request]) => request === time);
    readout.replaceChildren();
    add(readout, "b", {}, `Time ${time}: ${names[time]}`);
    readout.append(
      texts ? `, “${texts[time]}”` : "",
      document.createElement("br"),
      server === null ? "Miss. " : `Hit on ${names[server]}, at distance ${gap().toFixed(2)}. `,
      evicted.length ? `Evicted: ${evicted.map((request) => names[request]).join(", ")}. ` : "",
      stored ? `${names[time]} is stored. ` : server === null ? `${names[time]} is turned away. ` : "",
      `Hits so far: ${hits} of ${time + 1}.`,
    );
    plane.ariaLabel = `The plane at time ${time}. Residents: ${residents.map(([request]) => names[request])}.`;
    clock.ariaValueText = `${time} of ${last}`;
  }

  function update() {
    const run = data.runs[menus.reduce((index, each) => index * each.length + each.selectedIndex, 0)];
    const time = clock.valueAsNumber;
    const hit = run.steps.slice(0, time + 1).map(([server]) => server !== null);
    ribbon.replaceChildren();
    names.forEach((name, at) => {
      const roles = [at > time && "sc-faint", hit[at] && "sc-hit", at === time && "sc-now"];
      add(ribbon, "span", { className: roles.filter(Boolean).join(" ") }, name);
    });
    drawPlane(time, run.steps[time], run.exact);
    list(time, run.steps[time], run.keyName);
    narrate(time, run.steps[time], hit.filter(Boolean).length);
  }

  update();
}
