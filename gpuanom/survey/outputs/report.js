"use strict";
// Only one page of cards exists at a time, and a sheet of chips is decoded when first shown.
const PAGE = 120;
const PICK_RADIUS = 14;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const contacts = data.rows.map((row) => Object.fromEntries(data.columns.map((key, i) => [key, row[i]])));
const sheetTexts = document.querySelectorAll(".sheet");
const sheets = new Map();
const map = document.querySelector("#map canvas");
let listed = [];
let first = 0;
let chosen = null;

function sheet(index) {
  if (!sheets.has(index)) {
    const image = new Image();
    sheets.set(index, new Promise((resolve) => { image.onload = () => resolve(image); }));
    image.src = sheetTexts[index].textContent;
  }
  return sheets.get(index);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function size(contact) {
  if (contact.size_px === null) return "no size";
  return contact.size_m === null ? `${contact.size_px} px` : `${+contact.size_m.toPrecision(3)} m`;
}

function card(contact) {
  const side = data.chip;
  const chip = element("canvas", { width: side, height: side });
  const slot = contact.chip % data.sheet ** 2;
  sheet(Math.floor(contact.chip / data.sheet ** 2)).then((image) => {
    const [x, y] = [slot % data.sheet, Math.floor(slot / data.sheet)];
    chip.getContext("2d").drawImage(image, x * side, y * side, side, side, 0, 0, side, side);
  });
  const score = contact.score === null ? "∞" : +contact.score.toPrecision(4);
  const note = element("small", {}, size(contact) + (contact.near_edge ? " · near edge" : ""));
  const made = element("button", { className: "card" }, chip, element("b", {}, `#${contact.rank}`), ` · ${score}`, note);
  made.dataset.rank = contact.rank;
  made.onclick = () => choose(contact);
  return made;
}

function onMap(contact) {
  const [rows, cols] = data.shape;
  return [(contact.col + 0.5) / cols * map.clientWidth, (contact.row + 0.5) / rows * map.clientHeight];
}

function drawMap() {
  const points = listed.map(onMap);
  map.width = map.clientWidth * devicePixelRatio;
  map.height = map.clientHeight * devicePixelRatio;
  const pen = map.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const ring = (point, radius) => {
    pen.beginPath();
    pen.arc(...point, radius, 0, 2 * Math.PI);
    pen.stroke();
  };
  const colour = (name) => getComputedStyle(map).getPropertyValue(name);
  const radius = Math.max(1, Math.min(8, 90 / Math.sqrt(points.length)));
  Object.assign(pen, { strokeStyle: colour("--mark"), lineWidth: Math.min(1.5, radius) });
  points.forEach((point) => ring(point, radius));
  Object.assign(pen, { strokeStyle: colour("--picked"), lineWidth: 3 });
  if (chosen) ring(onMap(chosen), 12);
}

function markChosen() {
  for (const made of byId("gallery").children) made.ariaPressed = +made.dataset.rank === chosen?.rank;
}

function showPage(start) {
  first = start;
  const page = listed.slice(first, first + PAGE);
  byId("gallery").replaceChildren(...page.map(card));
  byId("range").value = `${first + Math.min(page.length, 1)}–${first + page.length} of ${listed.length}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= listed.length;
  markChosen();
}

function choose(contact) {
  chosen = contact;
  const place = contact.lon === null ? "" : ` · lon ${contact.lon.toFixed(7)}, lat ${contact.lat.toFixed(7)}`;
  byId("chosen").textContent = `#${contact.rank} · ${contact.id} · row ${contact.row}, column ${contact.col}${place}`;
  markChosen();
  drawMap();
}

function arrange() {
  const key = byId("sort").value;
  const sign = (key === "size_px") === byId("reverse").checked ? 1 : -1;
  const value = (contact) => (key === "size_px" ? contact.size_m ?? contact.size_px ?? 0 : contact[key]);
  listed = contacts.filter((contact) => !(byId("inner").checked && contact.near_edge));
  listed.sort((a, b) => sign * (value(a) - value(b)));
  showPage(0);
  drawMap();
}

map.onclick = (event) => {
  const distances = listed.map(onMap).map(([x, y]) => Math.hypot(x - event.offsetX, y - event.offsetY));
  const index = distances.indexOf(Math.min(PICK_RADIUS, ...distances));
  if (index < 0) return;
  showPage(index - index % PAGE);
  choose(listed[index]);
  byId("gallery").children[index % PAGE].scrollIntoView({ block: "nearest" });
};
for (const id of ["sort", "reverse", "inner"]) byId(id).onchange = arrange;
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).onclick = () => {
    showPage(first + step);
    byId("what").scrollIntoView();
  };
}
addEventListener("resize", drawMap);
arrange();
