// Files on the plan page: rows for a batch, and the plan itself in and out.
import { on, request } from "./page.js";

const byId = (id) => document.getElementById(id);
const plan = byId("plan");
const edited = () => plan.dispatchEvent(new Event("input"));
let lastWritten = null;

on("input", "[form=rows-form]", (input) => {
  // Whichever was given last counts.
  if (input.id === "pasted") byId("file").value = "";
  // Rows that came with the page have no file behind them, and reading nothing would drop them.
  const unreadable = input.closest(".fold") && !byId("file").value && !byId("pasted").value;
  byId("choose-again").hidden = !unreadable;
  if (!unreadable) byId("rows-form").dispatchEvent(new Event("changed-rows"));
});
on("focusin", "#turns textarea, #prefill, [name$='.expected']", (input) => (lastWritten = input));
on("click", "[data-insert]", (button) => {
  const input = lastWritten?.isConnected ? lastWritten : plan.querySelector("#turns .turn:last-child textarea");
  const [start, end] = input === lastWritten ? [input.selectionStart, input.selectionEnd] : [input.value.length, input.value.length];
  input.setRangeText(button.textContent, start, end, "end");
  input.focus();
  edited();
});
on("click", "[data-drop-rows]", () => {
  byId("rows-form").reset();
  byId("rows").replaceChildren();
  byId("expected.expected").value = "";
  byId("batch").hidden = true;
  edited();
});
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-download-from]", async (button) => {
  const response = await request(button.dataset.downloadFrom, { method: "POST", body: new URLSearchParams(new FormData(plan)) });
  if (response) Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download: "plan.json" }).click();
});
on("change", "#plan-file", async (input) => (byId("import-text").value = await input.files[0].text()));
on("importable", "#import", (form) => form.submit());

document.addEventListener("htmx:afterSwap", ({ detail: { target } }) => {
  if (target.id === "rows") edited();
  if (target.id === "confirm" && !target.open) target.showModal();
});
