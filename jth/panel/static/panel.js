// Keys and small conveniences. Every page also works without them.
"use strict";

for (const control of document.querySelectorAll("[data-submits]")) {
  control.addEventListener("change", () => control.form.requestSubmit());
}

function onKey(handle) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
    if (isTyping && event.key === "Escape") event.target.blur();
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (handle(event)) event.preventDefault();
  });
}

const search = document.querySelector("#q");
if (search) {
  onKey(({ key }) => {
    if (key === "/") search.select();
    return key === "/";
  });
}

const inbox = document.querySelector(".inbox");
if (inbox) {
  const rows = [...inbox.querySelectorAll("li")];
  const boxes = rows.map((row) => row.querySelector("input"));
  let current = 0;

  const mark = (place) => {
    rows[current].removeAttribute("aria-current");
    current = Math.max(0, Math.min(place, rows.length - 1));
    rows[current].setAttribute("aria-current", "true");
  };
  const move = (place) => {
    mark(place);
    rows[current].focus();
  };
  const keys = {
    j: () => move(current + 1),
    k: () => move(current - 1),
    x: () => boxes[current].click(),
    o: () => rows[current].querySelector("a").click(),
  };
  for (const control of inbox.querySelectorAll("[data-key]")) keys[control.dataset.key] = () => control.click();

  onKey(({ key, repeat }) => {
    // A key that is held down may move, but must not decide one row after another.
    if (!repeat || key === "j" || key === "k") keys[key]?.();
    return key in keys;
  });
  rows.forEach((row, place) => row.addEventListener("focusin", () => mark(place)));
  inbox.querySelector("#all").addEventListener("change", ({ target }) => {
    for (const box of boxes) box.checked = target.checked;
  });
  inbox.addEventListener("submit", () => {
    if (!boxes.some((box) => box.checked)) boxes[current].checked = true;
    // The row that follows the decided ones moves up to the place of the first.
    sessionStorage.place = boxes.findIndex((box) => box.checked);
  });

  const place = Number(sessionStorage.place ?? 0);
  sessionStorage.removeItem("place");
  (place ? move : mark)(place);
}
