// Keeps the template editor's preview in step with what is typed. The page works without it.
const form = document.querySelector("form.editor");
const [shown, trouble, caret] = ["shown", "trouble", "caret"].map((id) => document.getElementById(id));
const body = form.elements.body;
const text = () => `${form.elements.subject.value}\n${body.value}`;
let saved = "unsaved" in shown.dataset ? null : text();
let timer, request;

async function refresh() {
  request?.abort();
  const { signal } = (request = new AbortController());
  try {
    const sent = new URLSearchParams(new FormData(form));
    // It only asks, so the server need neither remember it nor keep it past a session.
    for (const name of ["submission", "owner"]) sent.delete(name);
    const answer = await fetch(shown.dataset.url, { method: "POST", body: sent, signal });
    if (!answer.ok || answer.redirected) throw new Error(answer.statusText);
    show(await answer.text());
  } catch {
    if (signal.aborted) return;
    const notice = Object.assign(document.createElement("p"), { className: "notice warn" });
    notice.textContent = "The preview is out of date: the site cannot be reached, or you are signed out.";
    trouble.replaceChildren(notice);
  }
}

// Half-typed text is often invalid, so a problem is shown above the last good preview.
function show(html) {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  const problem = content.querySelector("[data-problem]");
  shown.querySelector("[data-problem]")?.remove();
  if (problem) return trouble.replaceChildren(problem);
  content.querySelector("details").open = shown.querySelector("details")?.open;
  trouble.replaceChildren();
  shown.replaceChildren(content);
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 300);
});
for (const name of ["keyup", "click", "input"]) {
  body.addEventListener(name, () => {
    caret.textContent = `Line ${body.value.slice(0, body.selectionStart).split("\n").length}`;
  });
}
form.addEventListener("submit", () => (saved = text()));
addEventListener("beforeunload", (event) => text() === saved || event.preventDefault());
