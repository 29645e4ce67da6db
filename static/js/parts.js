// Bring a page up to date by fetching it again and replacing only the parts that changed.
import { request } from "./page.js";

const comparable = (part) => part.outerHTML.replace(/name="(csrfmiddlewaretoken|key)" value="\w+"/g, "");
// Each part as the server last sent it. One that has not changed keeps its scroll, selection and open folds.
const served = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, comparable(part)]));
let refreshing = false;
let stale = false;

function swap(page) {
  const focused = document.activeElement?.id;
  for (const part of page.querySelectorAll("[data-part]")) {
    if (served.get(part.id) === comparable(part)) continue;
    served.set(part.id, comparable(part));
    const old = document.getElementById(part.id);
    if (old) old.replaceWith(part);
    else document.getElementById(part.parentElement.id)?.append(part);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

export async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const html = await (await request(location.href))?.text().catch(() => null);
    if (html) swap(new DOMParser().parseFromString(html, "text/html"));
  }
  refreshing = false;
}
