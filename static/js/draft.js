// The draft outlives a reload or a visit to another page, for as long as its tab is open.

const name = `draft ${document.body.querySelector(".top .menu summary").textContent} ${location.pathname}${location.search}`;
const LISTS = ["turns", "checks", "rows"];
let saving = 0;

function save(form) {
  const lists = Object.fromEntries(LISTS.map((id) => [id, document.getElementById(id).innerHTML]));
  try {
    sessionStorage.setItem(name, JSON.stringify({ lists, values: Object.fromEntries(new FormData(form)) }));
  } catch {
    // Too large to keep, and an older draft must not come back in its place.
    sessionStorage.removeItem(name);
  }
}

export function keep(form) {
  clearTimeout(saving);
  saving = setTimeout(save, 200, form);
  window.onpagehide = () => save(form);
}

export function restore(form) {
  const kept = JSON.parse(sessionStorage.getItem(name));
  if (!kept) return false;
  for (const id of LISTS) document.getElementById(id).innerHTML = kept.lists[id];
  for (const input of form.elements) {
    if (!input.name || input.name === "key") continue;
    const value = kept.values[input.name];
    // A route that has gone since must not turn into another one.
    if (input.options && value && ![...input.options].some((option) => option.value === value)) input.add(new Option(`${value} (unavailable)`, value));
    if (input.matches("[type=radio], [type=checkbox]")) input.checked = input.value === value;
    else if (!input.options || value !== undefined) input.value = value ?? "";
  }
  if (kept.values.upload) document.getElementById("batch").hidden = false;
  if (kept.values.prefill) document.getElementById("prefill-field").hidden = false;
  document.getElementById("restored").hidden = false;
  document.getElementById("start-afresh").onclick = () => {
    clearTimeout(saving);
    window.onpagehide = null;
    sessionStorage.removeItem(name);
    location.reload();
  };
  return true;
}
