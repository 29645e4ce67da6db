// What every page shares: menus, copying, confirmation, and saying so when the server is away.

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// Read each time, because signing in again in another tab changes it.
export const csrfToken = () => document.cookie.match(/(?:^|; )lineup_csrf=([^;]*)/)?.[1] ?? "";

// Status 0 is no answer at all.
export function reportStatus(status, cause = "") {
  document.querySelector("#faulted span")?.replaceChildren(cause);
  const trouble = status === 0 ? "offline" : status === 401 ? "signed-out" : status >= 400 ? "faulted" : null;
  for (const id of ["offline", "signed-out", "faulted"]) document.getElementById(id)?.toggleAttribute("hidden", id !== trouble);
  if (trouble) document.getElementById(trouble)?.scrollIntoView({ block: "nearest" });
}

export async function request(url, options = {}) {
  const headers = { "HX-Request": "true", "X-CSRFToken": csrfToken() };
  const response = await fetch(url, { ...options, headers }).catch(() => null);
  reportStatus(response?.status ?? 0, response?.status === 422 ? await response.text() : "");
  return response?.ok ? response : null;
}

export async function copy(text, button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers offer the clipboard only on HTTPS and localhost.
    const field = Object.assign(document.createElement("textarea"), { value: text });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1200);
}

export const randomHex = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
export const rekey = () => document.querySelectorAll("[name=key]").forEach((key) => (key.value = randomHex()));

// A key launches once. Coming back to a page is a new intent, so it gets a new key.
window.addEventListener("pageshow", (event) => {
  if (!event.persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  rekey();
  document.dispatchEvent(new Event("rekeyed"));
});

// A page that shows a one-time secret answers a POST, and reloading it must not make another.
const settled = document.querySelector("[data-reload-as]");
if (settled) history.replaceState(null, "", settled.dataset.reloadAs);

const closeMenus = (except) => document.querySelectorAll(".menu[open]").forEach((menu) => menu === except || (menu.open = false));

document.addEventListener("htmx:configRequest", (event) => (event.detail.headers["X-CSRFToken"] = csrfToken()));
document.addEventListener("htmx:sendError", () => reportStatus(0));
document.addEventListener("htmx:beforeOnLoad", (event) => reportStatus(event.detail.xhr.status));
document.addEventListener("click", (event) => closeMenus(event.target.closest("[data-add]") ? null : event.target.closest(".menu")));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());

on("click", "[data-copy]", (button) => copy(document.querySelector(button.dataset.copy).textContent, button));
on("click", "[data-fill]", (button) => (document.getElementById(button.dataset.fill).value = button.textContent));
on("submit", "[data-confirm]", (form, event) => confirm(form.dataset.confirm) || event.preventDefault());
on("change", "[data-tick-all]", (all) => {
  for (const box of all.form.querySelectorAll(`[name=${all.dataset.tickAll}]`)) box.checked = all.checked;
});

for (const link of document.querySelectorAll("[data-section], [data-tab]")) {
  const within = link.dataset.section === "" && location.pathname.startsWith(`${link.pathname}/`);
  if (within || location.pathname === link.pathname) link.setAttribute("aria-current", "page");
}
