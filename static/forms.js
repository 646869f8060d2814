// What every form gains from a script. Each works without it.
const posted = [...document.forms].filter((form) => form.getAttribute("method") === "post");

// A browser sends a half-typed date, time or number as an empty one, so the server cannot tell them apart. Without
// this script the browser refuses the form itself. With it, the error stands under the field like any other.
const INCOMPLETE = {
  date: "This date is incomplete, or does not exist. Correct it, or clear all of it.",
  time: "This time is incomplete. Fill in every part, also AM or PM if it is shown, or clear all of it.",
  number: "This is not a number.",
};

function markIfIncomplete(input) {
  const id = `${input.id || input.name}-incomplete`;
  const others = (input.getAttribute("aria-describedby") ?? "").split(" ").filter((each) => each && each !== id);
  // A script cannot put half a value back, so such a field is marked instead, until the user decides about it.
  const wasIncomplete = !input.value && "wasIncomplete" in input.dataset;
  const incomplete = input.validity.badInput || wasIncomplete;
  if (document.getElementById(id)) {
    document.getElementById(id).remove();
    input.removeAttribute("aria-invalid");
    input.setAttribute("aria-describedby", others.join(" "));
  }
  if (incomplete) {
    const textContent = wasIncomplete ? "What you typed here was incomplete. Type it again. " : (INCOMPLETE[input.type] ?? "This is incomplete.");
    const error = Object.assign(document.createElement("p"), { id, className: "field-error", role: "alert", textContent });
    if (wasIncomplete) {
      const onclick = () => (reconsider(input), input.focus());
      error.append(Object.assign(document.createElement("button"), { type: "button", className: "small secondary", textContent: "Leave it empty", onclick }));
    }
    input.after(error);
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-describedby", [id, ...others].join(" "));
  }
  return incomplete;
}

function reconsider(input) {
  delete input.dataset.wasIncomplete;
  markIfIncomplete(input);
}

for (const form of document.forms) form.noValidate = true;
document.addEventListener("input", ({ target }) => target.validity?.badInput !== false || reconsider(target));

// What is typed is set aside when a tab or another form leads away, and is put back when its form is next shown.
// It stays in this browser tab, for this user alone.
const user = document.body.dataset.user;
const drafted = posted.filter((form) => user && form.elements.owner);
const NEVER_KEPT = "[type=password], [type=file], [name=csrf_token], [name=submission], [name=owner], [data-never-kept]";
const controls = (form) => [...form.querySelectorAll(`:is(input, select, textarea)[name]:not(${NEVER_KEPT})`)];
const isBox = (control) => control.type === "checkbox" || control.type === "radio";
const values = (form) => controls(form).filter((one) => !isBox(one) || one.checked).map((one) => [one.name, one.value]);
const pathOf = (form) => new URL(form.getAttribute("action") ?? "", location).pathname;
const keyOf = (form) => `draft ${pathOf(form)} ${form.elements.section?.value ?? ""}`;
const asLoaded = new Map(drafted.map((form) => [form, "unsaved" in form.dataset ? null : JSON.stringify(values(form))]));

function setAside(except) {
  for (const form of drafted.filter((each) => each !== except)) {
    const hadFile = [...form.querySelectorAll("[type=file]")].some((input) => input.value);
    const halfTyped = controls(form).filter((one) => one.validity.badInput || "wasIncomplete" in one.dataset).map((one) => one.name);
    if (hadFile || halfTyped.length || JSON.stringify(values(form)) !== asLoaded.get(form)) {
      sessionStorage.setItem(keyOf(form), JSON.stringify({ typed: values(form), hadFile, halfTyped }));
    }
  }
}

function putBack(form) {
  const draft = JSON.parse(sessionStorage.getItem(keyOf(form)));
  sessionStorage.removeItem(keyOf(form));
  if (!draft || "unsaved" in form.dataset) return;
  for (const control of controls(form)) {
    const typed = draft.typed.filter(([name]) => name === control.name).map(([, value]) => value);
    if (isBox(control)) control.checked = typed.includes(control.value);
    else if (typed.length) control.value = typed[0];
    if (draft.halfTyped.includes(control.name)) {
      control.dataset.wasIncomplete = "";
      markIfIncomplete(control);
    }
  }
  const textContent = `What you typed is back, and is not saved yet.${draft.hadFile ? " Choose the file again." : ""}`;
  form.prepend(Object.assign(document.createElement("p"), { className: "notice info", role: "status", textContent }));
  for (const name of ["input", "change"]) form.dispatchEvent(new Event(name));
}

// A button that leads back to its own page leaves that page where it was, with the news in sight.
function returnToPlace() {
  const place = JSON.parse(sessionStorage.getItem("place"));
  const news = document.querySelector(".flashes");
  sessionStorage.removeItem("place");
  if (place?.path !== location.pathname || !news || document.querySelector("form[data-unsaved]")) return;
  news.classList.add("in-sight");
  for (const name of ["wheel", "touchmove", "keydown"]) {
    addEventListener(name, () => news.classList.remove("in-sight"), { once: true, passive: true });
  }
  // The page is shown only after the browser has followed the anchor in its address, if there is one.
  const scroll = () => scrollTo({ top: place.top && place.top + news.offsetHeight - place.news, behavior: "instant" });
  scroll();
  addEventListener("pageshow", scroll, { once: true });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const [first] = [...form.elements].filter((one) => one.matches("input") && markIfIncomplete(one));
  if (first) {
    event.preventDefault();
    event.stopPropagation();
    return first.focus();
  }
  if (!user) return;
  if (form.closest(".account")) return sessionStorage.clear();
  if (drafted.includes(form)) sessionStorage.removeItem(keyOf(form));
  setAside(form);
  const news = document.querySelector(".flashes")?.offsetHeight ?? 0;
  if (posted.includes(form)) sessionStorage.setItem("place", JSON.stringify({ path: location.pathname, top: scrollY, news }));
}, { capture: true });

document.addEventListener("click", (event) => event.target.closest(".tabs a, .pager a") && setAside());

if (user) {
  if (sessionStorage.getItem("user") !== user) sessionStorage.clear();
  sessionStorage.setItem("user", user);
  addEventListener("DOMContentLoaded", () => drafted.forEach(putBack));
  returnToPlace();
}
document.querySelector("form[data-send-at-once]")?.submit();
