
async function openCheck(path, form) {
  form.append("unit", $("barcode").value);
  tell("Looking for the unit...");
  try {
    const answer = await fetch(`${path}?station=${encodeURIComponent($("station").value)}`, { method: "POST", body: form });
    const content = await answer.json();
    if (answer.ok) location.href = `/units/${content.id}`;
    else tell(content.detail, true);
  } catch {
    tell("The line did not answer. Try again.", true);
  }
}

$("typed").addEventListener("submit", (event) => {
  event.preventDefault();
  openCheck("/v1/units/scan", new FormData());
});
$("scan").addEventListener("change", ({ target }) => {
  const form = new FormData();
  if (!target.files.length) return;
  form.append("photo", target.files[0]);
  target.value = $("barcode").value = "";
  openCheck("/v1/units/scan", form);
});
$("views").addEventListener("change", ({ target }) => {
  const form = new FormData();
  for (const file of target.files) form.append("views", file);
  target.value = "";
  if (form.has("views")) openCheck("/v1/units/inspect", form);
});

async function listDrafts() {
  const links = (await drafts("readonly", (store) => store.getAll())).map((draft) =>
    Object.assign(document.createElement("a"), {
      className: "entry notice",
      href: `/units/${draft.check}`,
      textContent: `${draft.unit}: ${draft.by === undefined ? "not submitted yet" : "waiting to be sent"}`,
    }),
  );
  $("drafts").replaceChildren(...links);
}
afterSending = listDrafts;
listDrafts();
