
const canvas = $("canvas");
let { size, boxes, roles } = JSON.parse(canvas.dataset.part);
let chosen = null, dragging = null;
const elements = new Map();
const area = ({ box: [x1, y1, x2, y2] }) => Math.abs((x2 - x1) * (y2 - y1));
const upright = ([x1, y1, x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

// An ok part has no defects, whatever the model drew.
boxesFor = (label) =>
  label === "void" ? undefined : boxes.filter((one) => area(one) && (label !== "ok" || roles[one.class] !== "defect"));

function show() {
  for (const [one, element] of elements)
    if (!boxes.includes(one)) element.remove(), elements.delete(one);
  for (const one of boxes) {
    if (!elements.has(one)) {
      const element = canvas.appendChild(document.createElement("div"));
      element.innerHTML = '<span></span><i data-corner="0"></i><i data-corner="2"></i>';
      elements.set(one, element);
    }
    const element = elements.get(one);
    const [left, top, right, bottom] = upright(one.box).map((value, at) => (100 * value) / size[at % 2]);
    element.className = one === chosen ? "box chosen" : "box";
    element.firstChild.textContent = one.class;
    element.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }
  $("remove").disabled = !chosen;
  if (chosen) $("class").value = chosen.class;
}

function drawing(on) {
  canvas.classList.toggle("drawing", on);
  $("add").setAttribute("aria-pressed", on);
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share, at) => Math.min(1, Math.max(0, share)) * size[at]);
}

canvas.addEventListener("pointerdown", (event) => {
  const [x, y] = pointOf(event);
  let corner = event.target.dataset.corner;
  if (canvas.classList.contains("drawing")) {
    boxes.push((chosen = { class: $("class").value, box: [x, y, x, y] }));
    corner = 2;
  } else if (corner === undefined) {
    // The smallest one under the finger, so that a box inside another can be reached.
    const under = boxes.filter(({ box: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2);
    const before = chosen;
    chosen = under.sort((a, b) => area(a) - area(b))[0] ?? null;
    if (!chosen || chosen !== before) return show();
  }
  dragging = { corner, from: [x, y], box: [...chosen.box] };
  canvas.setPointerCapture(event.pointerId);
  show();
});

canvas.addEventListener("pointermove", (event) => {
  if (!dragging) return;
  const { corner, from, box } = dragging, point = pointOf(event);
  if (corner !== undefined) chosen.box.splice(corner, 2, ...point);
  else {
    const shift = point.map((value, at) => Math.min(size[at] - box[at + 2], Math.max(-box[at], value - from[at])));
    chosen.box = box.map((value, at) => value + shift[at % 2]);
  }
  show();
});

for (const ending of ["pointerup", "pointercancel"])
  canvas.addEventListener(ending, () => {
    if (!dragging) return;
    chosen.box = upright(chosen.box).map((value) => Math.round(10 * value) / 10);
    if (!area(chosen)) (boxes = boxes.filter((one) => one !== chosen)), (chosen = null);
    dragging = null;
    drawing(false);
    show();
  });

$("add").onclick = () => ((chosen = null), drawing(!canvas.classList.contains("drawing")), show());
$("remove").onclick = () => ((boxes = boxes.filter((one) => one !== chosen)), (chosen = null), show());
$("class").onchange = () => (chosen && (chosen.class = $("class").value), show());
show();
