// A set of charts, and a menu that swaps it for another set of the same size.
function render(element, { label, choices, template }) {
  const { add, plot } = semcache;
  const controls = add(element, "div", { className: "sc-controls" });
  const menu = semcache.menu(controls, "choice", label, choices.map(({ name }) => name), update);
  const panels = add(element, "div", { className: "sc-panels" });
  const places = choices[0].charts.map(() => add(panels, "div", { role: "img" }));

  function update() {
    const { name, charts } = choices[menu.selectedIndex];
    charts.forEach(({ data, layout }, index) => {
      places[index].ariaLabel = `${layout.yaxis.title.text}, ${layout.title.text}, ${name}`;
      plot(places[index], data, { ...layout, template });
    });
  }

  update();
}
