// The composer. The server reviews the plan; no input is ever replaced, so focus and text cannot be lost.
import { copy, on, randomHex, rekey, request } from "./page.js";
import { keep, restore } from "./draft.js";

const form = document.querySelector("[data-composer]");
// With rows, the batch's button stands in for Launch.
const launch = () => [...form.querySelectorAll(".launch")].find((button) => button.offsetParent);
const named = (name) => [...form.querySelectorAll(`[name="${CSS.escape(name)}"]`)];

function edited() {
  showWhatApplies();
  form.dispatchEvent(new Event("edited"));
  if (form.id === "plan") keep(form);
}

function showWhatApplies() {
  const values = new FormData(form);
  for (const element of form.querySelectorAll("[data-when]")) {
    const [name, wanted] = element.dataset.when.split("=");
    element.hidden = !wanted.split(",").includes(values.get(name));
  }
}

function reveal(element) {
  for (let node = element; node !== form; node = node.parentElement) {
    if (node.matches("details.fold")) node.open = true;
    if (!node.dataset.when) node.hidden = false;
  }
}

// The visible input that a problem is about, or else the nearest group that holds it.
function placeFor(name) {
  for (let path = name; path; path = path.slice(0, Math.max(path.lastIndexOf("."), 0))) {
    const place = form.querySelector(`[data-input="${CSS.escape(path)}"]`);
    if (place && !place.closest("[data-when][hidden]")) return place;
  }
}

function showReview() {
  form.querySelectorAll(".problem.beside").forEach((old) => old.remove());
  form.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  for (const problem of form.querySelectorAll("#review .problem:not(.calm)")) {
    const place = placeFor(problem.dataset.for);
    if (!place) continue;
    const beside = problem.cloneNode(true);
    beside.classList.add("beside");
    const label = place.matches(".field") && place.querySelector("label, .label > span")?.firstChild.textContent.trim();
    if (label) problem.firstElementChild.prepend(Object.assign(document.createElement("strong"), { textContent: `${label}: ` }));
    place.append(beside);
    reveal(place);
    if (problem.matches(".error") && place.matches(".field")) place.querySelector("input, select, textarea")?.setAttribute("aria-invalid", "true");
  }

  const { followed = {}, offered = {} } = JSON.parse(document.getElementById("review-state").textContent);
  for (const [name, text] of Object.entries(followed)) {
    for (const input of named(name)) {
      if (input.type === "radio") input.parentElement.classList.toggle("followed", input.value === text);
      else if (input.matches("select")) input.querySelector("[data-follows]").textContent = input.value ? "Auto" : text;
      else input.placeholder = text || " ";
    }
  }
  for (const input of named("strategy")) input.parentElement.classList.toggle("unoffered", offered.strategy?.includes(input.value) === false);
  for (const option of named("reasoning_effort")[0]?.options ?? []) option.hidden = !!option.value && offered.reasoning_effort?.includes(option.value) === false;
}

function addRow(button) {
  const list = document.getElementById(button.dataset.to);
  const html = document.getElementById(button.dataset.add).innerHTML.replaceAll(".NEW", `.${randomHex()}`);
  const first = button.dataset.role === "system";
  const lastRole = list.lastElementChild?.querySelector(".role")?.value;
  list.insertAdjacentHTML(first ? "afterbegin" : "beforeend", html);
  const row = first ? list.firstElementChild : list.lastElementChild;
  if (row.querySelector(".role")) row.querySelector(".role").value = first ? "system" : lastRole === "user" ? "assistant" : "user";
  if (named("selection.rank_by")[0].value === "rubric") row.querySelector("[name$='.points']")?.setAttribute("value", "1");
  row.querySelector("textarea, input:not([type=hidden])").focus();
  edited();
}

form.addEventListener("input", (event) => event.target.getAttribute("form") || edited());
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("htmx:afterSwap", ({ target }) => {
  // The answer to a launch was lost, and the plan has been edited since.
  const reused = target.querySelector("[data-code=idempotency-key-reused] p");
  if (reused) {
    reused.textContent = "This page has already launched the plan as it stood earlier: see Runs or Batches. Launch again to run this one too.";
    rekey();
  }
  if (target.id === "review") showReview();
});
document.addEventListener("keydown", (event) => {
  const elsewhere = document.querySelector("dialog[open]") || event.target.closest(".menu form");
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey) && !elsewhere) launch().click();
});

on("click", "[data-add]", addRow);
on("click", "[data-remove]", (button) => {
  button.closest(".card").querySelector("[data-add], summary")?.focus();
  button.closest("[data-row]").remove();
  edited();
});
on("click", "[data-reveal]", (button) => {
  const [input] = named(button.dataset.reveal);
  reveal(input);
  input.focus();
});
on("click", "[data-step]", (button) => {
  const [count] = named("count");
  count.value = Math.max(1, (parseInt(count.value) || 0) + Number(button.dataset.step));
  edited();
});
on("click", "[data-fix]", (button) => {
  for (const [name, value] of Object.entries(JSON.parse(button.dataset.fix))) {
    for (const input of named(name)) {
      if (input.type === "radio") input.checked = input.value === value;
      else input.value = value;
      if (input.selectedIndex < 0) input.selectedIndex = 0;
    }
  }
  // The button is about to go, and the keyboard must not be left nowhere.
  if (button.closest(".problem")) launch().focus({ preventScroll: true });
  edited();
});
on("click", "[data-copy-from]", async (button) => {
  const response = await request(button.dataset.copyFrom, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  if (response) copy(await response.text(), button);
});

document.addEventListener("rekeyed", edited);
on("click", "#review .problem > p", (text) => placeFor(text.parentElement.dataset.for)?.querySelector("input, select, textarea")?.focus());
on("change", "[name='selection.rank_by']", (select) => {
  if (select.value === "judge" && named("route").length) named("selection.judge.route")[0].value = named("route")[0].value;
  const points = [...form.querySelectorAll("#checks [name$='.points']")];
  if (select.value === "rubric" && !points.some((input) => input.value)) points.forEach((input) => (input.value = "1"));
  edited();
});

if (form.dataset.reloadAs) keep(form);
else if (form.id === "plan" && restore(form)) document.addEventListener("DOMContentLoaded", () => setTimeout(edited));
for (const input of form.querySelectorAll("details.fold :is(input, textarea, select):not([form])")) if (input.value) reveal(input);
showWhatApplies();
showReview();
