const $ = (id) => document.getElementById(id);
// A page with a box editor replaces this.
let boxesFor = () => undefined;
let fading, pressed = false;

function tell(text, bad) {
  Object.assign($("message"), { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(fading);
  if (!bad) fading = setTimeout(() => ($("message").hidden = true), 3000);
}

async function refresh() {
  try {
    const answer = await fetch(location.href, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(10000) });
    if (answer.redirected) return location.reload();
    if (answer.status >= 500) throw new Error();
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(part.id);
      // Nothing may move under a finger.
      if (next && !pressed && next.innerHTML !== part.innerHTML) part.replaceWith(next);
    }
    $("stale").hidden = true;
  } catch {
    $("stale").hidden = false;
  }
}

async function post(path, body, done) {
  const url = new URL(path, location.href);
  if ($("who")) {
    if (!$("who").value.trim()) return $("who").focus(), tell("Enter your name first; the history keeps it.", true);
    url.searchParams.set("by", $("who").value);
  }
  try {
    const headers = typeof body === "string" ? { "content-type": "application/json" } : {};
    const answer = await fetch(url, { method: "POST", body, headers });
    const content = await answer.json();
    const stored = content.stored ? `${content.stored} stored, but:\n` : "";
    const more = content.problems?.length > 50 ? `\nand ${content.problems.length - 50} more` : "";
    tell(answer.ok ? done(content) : content.detail ?? stored + content.problems.slice(0, 50).join("\n") + more, !answer.ok);
  } catch {
    tell("The line did not answer, so this may not be stored. Try again.", true);
  }
  await refresh();
}

document.addEventListener("click", async ({ target }) => {
  const { label, id, post: path, ask } = target.dataset;
  if (target === $("message")) target.hidden = true;
  if (!label && !(path && (!ask || confirm(ask)))) return;
  target.disabled = true;
  if (path) await post(path, undefined, () => "Done.");
  else {
    const given = { id: Number(id), result: label, boxes: boxesFor(label), note: $("note")?.value };
    await post("/v1/labels", JSON.stringify(given), () => `Stored as ${label}.`);
  }
  target.disabled = false;
});

document.addEventListener("change", ({ target }) => {
  if (target === $("who")) localStorage.who = target.value;
  else if (target === $("results") && target.files.length) {
    const form = new FormData();
    form.append("file", target.files[0]);
    target.value = "";
    post("/v1/labels/file", form, ({ stored, known }) => `${stored} results stored, ${known} known already.`);
  } else if (target.matches(".filter select")) target.form.submit();
});

for (const event of ["pointerdown", "pointerup", "pointercancel"])
  document.addEventListener(event, () => (pressed = event === "pointerdown"));
if ($("who")) $("who").value = localStorage.who ?? "";
(async function watch() {
  await new Promise((resume) => setTimeout(resume, 2000));
  if (!document.hidden) await refresh();
  watch();
})();
