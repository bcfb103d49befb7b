
// Reports stay on the phone until the line has confirmed them. One that has `by` was submitted.
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("fedinspect", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("drafts", { keyPath: "id" });
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});
let afterSending = () => {}, sending = false;

async function drafts(mode, use) {
  const transaction = (await database).transaction("drafts", mode);
  const request = use(transaction.objectStore("drafts"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

async function send(draft) {
  const decisions = draft.parts.map(({ part, fault, variant, note, photo }) => ({
    part,
    fault: fault || "none",
    variant: (["wrong", "extra"].includes(fault) && variant?.trim()) || null,
    note: note ?? "",
    photo: photo?.split(",")[1],
  }));
  const answer = await fetch(`/v1/checks/${draft.check}/report?by=${encodeURIComponent(draft.by)}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ key: draft.key, note: draft.note, decisions }),
    signal: AbortSignal.timeout(120000),
  });
  const content = await answer.json();
  if (answer.ok) {
    await drafts("readwrite", (store) => store.delete(draft.id));
    afterSending(draft, content);
  } else if ([400, 404, 413, 422].includes(answer.status)) {
    delete draft.by;
    await drafts("readwrite", (store) => store.put(draft));
    tell(`The report on ${draft.unit} is not stored: ${content.detail}`, true);
    afterSending(draft);
  }
}

async function sendWaiting() {
  if (sending) return;
  sending = true;
  // Whatever fails is tried again in two seconds, and holds up no other report.
  for (const draft of await drafts("readonly", (store) => store.getAll()).catch(() => []))
    if (draft.by !== undefined) await send(draft).catch(() => {});
  sending = false;
}
setInterval(sendWaiting, 2000);
