// The run page: text arrives over one event stream, and everything else by fetching the page again.
import { on, reportStatus } from "./page.js";
import { refresh } from "./parts.js";
import { showTokens } from "./tokens.js";

const byId = (id) => document.getElementById(id);
const view = () => document.querySelector("[name=view]:checked")?.value;
// The stream replays the journal from its start, so this is each slot's whole text so far.
const streamed = new Map();
let source = null;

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

document.addEventListener("refreshed", () => {
  for (const index of streamed.keys()) paint(index);
  watch();
  showView();
});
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
