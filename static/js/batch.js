// A batch's page: it follows the batch while that runs, and its rows can be reviewed by keyboard.
import { request } from "./page.js";
import { refresh } from "./parts.js";

setInterval(() => document.querySelector("#head[data-live]") && !document.hidden && refresh(), 1000);

function move(row, step) {
  const rows = [...document.querySelectorAll(".result")];
  const target = rows[row ? rows.indexOf(row) + step : 0];
  if (target) target.focus();
  else if (step > 0) document.getElementById("next")?.click();
}

async function choose(row, index) {
  if (!row.dataset.choose || !row.querySelector(`.cell[data-index="${index}"]`)) return;
  const body = new URLSearchParams({ pick: index, note: "Chosen while reviewing the batch." });
  if (await request(row.dataset.choose, { method: "POST", body })) refresh();
}

document.addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey) return;
  const row = event.target.closest(".result");
  const key = event.key.toLowerCase();
  if (key === "j" || key === "k") move(row, key === "j" ? 1 : -1);
  else if (key === "enter" && row === event.target && row.dataset.url) location.assign(row.dataset.url);
  else if (row && /^\d$/.test(key)) choose(row, key);
});
