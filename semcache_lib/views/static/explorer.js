// The sweep explorer: one metric against capacity and against distance, through the point the sliders pick.
function render(element, data) {
  const { add, menu, plot } = semcache;
  const runs = data.rows.map((row) => Object.fromEntries(data.columns.map((name, i) => [name, row[i]])));
  element.classList.add("sc-explorer");
  const controls = add(element, "div", { className: "sc-controls" });

  // A slider over the values that were run. When those change, it moves to the nearest one.
  function slider(name, label, start) {
    const caption = add(controls, "label");
    const output = add(add(caption, "span", {}, `${label}: `), "output");
    const input = add(caption, "input", { type: "range", name, min: 0, ariaLabel: label, oninput: update });
    let steps = [];
    return (rows, describe) => {
      const fresh = [...new Set(rows.map((run) => run[name]))].sort((a, b) => a - b);
      if (fresh.length && String(fresh) !== String(steps)) {
        const wanted = steps[input.value] ?? start ?? fresh[fresh.length >> 1];
        const gaps = fresh.map((step) => Math.abs(step - wanted));
        steps = fresh;
        input.max = steps.length - 1;
        input.value = gaps.indexOf(Math.min(...gaps));
      }
      const value = steps[input.value];
      input.ariaValueText = output.textContent = value === undefined ? "none" : describe(value);
      return value;
    };
  }

  const menus = data.menus.map(({ column, label, options }) => menu(controls, column, label, options, update));
  const metricMenu = menu(controls, "metric", "Metric", data.metrics.map((name) => data.axes[name][0]), update);
  const readDistance = slider("distance", "L2 distance", data.distance);
  const readCapacity = slider("capacity", "Capacity");
  const toggles = add(element, "fieldset", { className: "sc-toggles" });
  add(toggles, "legend", {}, "Policies");
  const boxes = data.policies.map(({ name, on }) => {
    const label = add(toggles, "label");
    const box = add(label, "input", { type: "checkbox", value: name, checked: on, onchange: update });
    label.append(name);
    return box;
  });
  const panels = add(element, "div", { className: "sc-panels" });
  const [byCapacity, byDistance] = [add(panels, "div", { role: "img" }), add(panels, "div", { role: "img" })];
  const readout = add(element, "p", { className: "sc-readout", ariaLive: "polite" });

  const rounded = (value, digits = 3) => value.toLocaleString("en", { maximumFractionDigits: digits });

  function axis(column) {
    const [text, tickformat, hoverformat] = data.axes[column];
    return { title: { text }, tickformat, hoverformat };
  }

  function draw(place, rows, x, y, chosen, title) {
    const curves = data.policies.flatMap(({ label, style }, policy) => {
      if (!boxes[policy].checked) return [];
      const points = rows.filter((run) => run.policy === policy).sort((a, b) => a[x] - b[x]);
      const [xs, ys] = [points.map((run) => run[x]), points.map((run) => run[y])];
      return [{ name: label, mode: "lines+markers", x: xs, y: ys, ...style }];
    });
    const line = { color: "#858585", width: 1 };
    const mark = { type: "line", x0: chosen, x1: chosen, yref: "paper", y0: 0, y1: 1, line };
    place.ariaLabel = `${data.axes[y][0]} against ${x}. ${title}`;
    plot(place, curves, {
      template: data.template,
      title: { text: title },
      xaxis: axis(x),
      yaxis: axis(y),
      shapes: [mark],
      showlegend: true,
      legend: { itemclick: false, itemdoubleclick: false },
    });
  }

  function update() {
    const rows = runs.filter((run) => menus.every((select) => run[select.name] === select.selectedIndex));
    const metric = data.metrics[metricMenu.selectedIndex];
    const distance = readDistance(rows, (value) => {
      const cosine = rows.find((run) => run.distance === value)?.cosine;
      return rounded(value) + (cosine == null ? "" : ` (cosine ${rounded(cosine)})`);
    });
    const capacity = readCapacity(rows, (value) => `${rounded(value)} ${value === 1 ? "entry" : "entries"}`);
    const atDistance = rows.filter((run) => run.distance === distance);
    const atCapacity = rows.filter((run) => run.capacity === capacity);
    draw(byCapacity, atDistance, "capacity", metric, capacity, `At distance ${rounded(distance)}`);
    draw(byDistance, atCapacity, "distance", metric, distance, `At capacity ${rounded(capacity)}`);

    const percent = data.axes[metric][2].endsWith("%");
    const values = atDistance
      .filter((run) => run.capacity === capacity && boxes[run.policy].checked)
      .sort((a, b) => b[metric] - a[metric])
      .map((run) => {
        const value = run[metric];
        const missing = run.hit_rate == null ? "not run" : "no hits";
        const text = value == null ? missing : percent ? `${(100 * value).toFixed(1)}%` : rounded(value);
        return `${data.policies[run.policy].name}\u00a0${text}`;
      });
    readout.textContent = values.length
      ? `At these settings: ${values.join(", ")}.`
      : "No run matches. Tick a policy, or change a setting.";
  }

  update();
}
