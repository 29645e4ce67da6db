// The run page: text arrives over one event stream, and everything else by fetching the page again.
import { on, reportStatus, request } from "./page.js";
import { showTokens } from "./tokens.js";

const byId = (id) => document.getElementById(id);
const view = () => document.querySelector("[name=view]:checked")?.value;
// The stream replays the journal from its start, so this is each slot's whole text so far.
const streamed = new Map();
// Each part as the server last sent it. One that has not changed keeps its scroll, selection and open folds.
const served = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, comparable(part)]));
let source = null;
let refreshing = false;
let stale = false;

function comparable(part) {
  return part.outerHTML.replace(/name="(csrfmiddlewaretoken|key)" value="\w+"/g, "");
}

function paint(index) {
  const column = document.querySelector(`[data-live][data-index="${index}"]`);
  const texts = streamed.get(index);
  if (!column || !texts) return;
  const answer = column.querySelector(".answer");
  const following = answer.scrollHeight - answer.scrollTop - answer.clientHeight < 40;
  const progress = texts.content || texts.reasoning ? "" : texts.progress;
  for (const [field, text] of Object.entries({ ...texts, progress })) {
    const element = column.querySelector(`[data-field=${field}]`);
    const shown = element.textContent;
    // Appending keeps a selection alive.
    if (!text.startsWith(shown)) element.textContent = text;
    else if (text.length > shown.length) element.append(text.slice(shown.length));
  }
  const bar = column.querySelector("progress");
  const [, done, total] = progress.replaceAll(",", "").match(/(\d+) of (\d+) MB/) ?? [];
  bar.hidden = !progress;
  if (Number(total)) bar.value = done / total;
  else bar.removeAttribute("value");
  if (following) answer.scrollTop = answer.scrollHeight;
}

function take(event) {
  const touched = new Set();
  for (const [index, field, text] of JSON.parse(event.data)) {
    if (!streamed.has(index)) streamed.set(index, { content: "", reasoning: "", progress: "" });
    const texts = streamed.get(index);
    texts[field] = field === "progress" ? text : texts[field] + text;
    touched.add(index);
  }
  touched.forEach(paint);
}

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const response = await request(location.pathname);
    const html = await response?.text().catch(() => null);
    if (html) swap(new DOMParser().parseFromString(html, "text/html"));
  }
  refreshing = false;
}

function swap(page) {
  for (const part of page.querySelectorAll("[data-part]")) {
    if (served.get(part.id) === comparable(part)) continue;
    served.set(part.id, comparable(part));
    if (byId(part.id)) byId(part.id).replaceWith(part);
    else if (part.matches(".candidate")) byId("columns").append(part);
  }
  for (const index of streamed.keys()) paint(index);
  watch();
  showView();
}

function watch() {
  const { events, revision } = byId("head").dataset;
  if (source && (!events || source.readyState === EventSource.CLOSED)) {
    source.close();
    source = null;
  }
  if (source || !events) return;
  streamed.clear();
  source = new EventSource(`${events}?revision=${revision}`);
  source.addEventListener("text", take);
  source.addEventListener("change", refresh);
  source.addEventListener("open", () => reportStatus(200));
  source.addEventListener("error", () => reportStatus(0));
}

function showView() {
  if (view() === "confidence") document.querySelectorAll("[data-tokens]").forEach(showTokens);
  if (view() === "diff" && !byId("diff-left")) htmx.ajax("GET", byId("diff").dataset.url, "#diff");
}

function chooseView(name) {
  const choice = document.querySelector(`[name=view][value="${CSS.escape(name)}"]`);
  if (choice) choice.checked = true;
  showView();
}

on("change", "[name=view]", () => {
  history.replaceState(null, "", location.pathname + (view() === "text" ? "" : `?view=${view()}`) + location.hash);
  showView();
});
on("click", "[data-show-place]", (button) => {
  chooseView("raw");
  button.closest(".candidate").querySelector("mark")?.scrollIntoView({ block: "nearest" });
});
// A worker's death changes no run, and a stream that was refused does not come back by itself.
setInterval(() => source && !document.hidden && refresh(), 5000);
watch();
chooseView(new URLSearchParams(location.search).get("view") ?? "text");
