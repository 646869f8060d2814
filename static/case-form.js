// Keeps "who will be emailed" true as the form's choices change. Its button does the same without scripts.
const told = document.querySelector(".told");
const form = told.closest("form");
let asking;

form.addEventListener("change", async () => {
  asking?.abort();
  asking = new AbortController();
  const body = new FormData(form);
  // It only asks, so the server need neither remember it nor keep it past a session.
  for (const name of ["find", "submission", "owner"]) body.delete(name);
  body.set("check", "1");
  try {
    const answer = await fetch(form.action, { method: "POST", body, signal: asking.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    told.querySelector("p").textContent = page.querySelector(".told p").textContent;
  } catch (error) {
    if (error.name !== "AbortError") told.querySelector("p").textContent = "Who will be emailed could not be checked.";
  }
});
