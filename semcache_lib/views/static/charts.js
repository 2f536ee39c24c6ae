// Draws Plotly charts that follow their element's width and the page's light or dark theme.
window.semcache ??= (() => {
  const CONFIG = { displaylogo: false, displayModeBar: false, typesetMath: false };
  const drawn = new Map();

  function redraw(element) {
    if (!element.clientWidth) return; // folded away, or not attached yet
    const { data, layout } = drawn.get(element);
    const font = { ...layout.font, color: getComputedStyle(element).color };
    const legendRows = layout.showlegend === false ? 0 : Math.ceil((data.length * 120) / element.clientWidth);
    const height = layout.height ?? (element.clientWidth < 500 ? 300 : 360) + 20 * Math.min(legendRows, 10);
    // Dragging a chart on a touch screen must scroll the page.
    const dragmode = matchMedia("(pointer: coarse)").matches ? false : layout.dragmode;
    const fitted = { ...structuredClone(layout), font, height, dragmode, width: element.clientWidth };
    Plotly.react(element, data, fitted, CONFIG);
  }

  const widths = new WeakMap();
  const resized = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (widths.get(target) !== target.clientWidth) requestAnimationFrame(() => redraw(target));
      widths.set(target, target.clientWidth);
    }
  });
  const themed = new MutationObserver(() => drawn.forEach((_, element) => redraw(element)));
  themed.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  themed.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });

  // Draw a chart in `element`, or update the one that is there.
  function plot(element, data, layout) {
    element.classList.add("sc-chart");
    drawn.set(element, { data, layout });
    widths.set(element, element.clientWidth);
    resized.observe(element);
    redraw(element);
  }

  // Append a new element. Strings among `children` are added as text, never as markup.
  function add(parent, tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return parent.appendChild(element);
  }

  // Append a labelled drop-down list.
  function menu(parent, name, label, options, onchange) {
    const select = add(add(parent, "label", {}, label), "select", { name, onchange });
    options.forEach((option) => add(select, "option", {}, option));
    return select;
  }

  function figure(element, { charts, label }) {
    const panels = add(element, "div", { className: "sc-panels", role: "img", ariaLabel: label });
    const places = charts.map(() => add(panels, "div"));
    charts.forEach(({ data, layout }, index) => plot(places[index], data, layout));
  }

  return { plot, add, menu, figure };
})();
