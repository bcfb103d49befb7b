
const PHOTO_SIDE = 1280;
const sheet = $("sheet"), cards = () => [...sheet.querySelectorAll(".component")];
let draft = {
  id: `${sheet.dataset.check} ${sheet.dataset.time}`,
  check: sheet.dataset.check,
  unit: sheet.dataset.unit,
  key: [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join(""),
  note: "",
  parts: [],
};

const entryOf = (part) => draft.parts.find((entry) => entry.part === part);
const cardOf = (part) => cards().find((card) => card.dataset.part.toLowerCase() === part.toLowerCase());

function addCard(part) {
  const card = $("blank").content.firstElementChild.cloneNode(true);
  card.dataset.part = card.querySelector("b").textContent = part;
  return $("added").appendChild(card);
}

function show() {
  for (const { part } of draft.parts) if (!cardOf(part)) addCard(part);
  for (const card of cards()) {
    const entry = entryOf(card.dataset.part) ?? {}, photo = card.querySelector(".photo");
    for (const field of card.querySelectorAll("[data-field]"))
      if (field.value !== (entry[field.dataset.field] ?? "")) field.value = entry[field.dataset.field] ?? "";
    for (const button of card.querySelectorAll("[data-fault]")) button.setAttribute("aria-pressed", button.dataset.fault === entry.fault);
    card.classList.toggle("flagged", entry.fault ? entry.fault !== "none" : card.dataset.state !== "ok");
    const attached = [entry.fault !== "none" && entry.fault, entry.note && "note", entry.photo && "photo"].filter(Boolean);
    card.querySelector("summary").textContent = attached.length ? `Reported: ${attached.join(", ")}` : "Fault, note or photo";
    if (entry.photo && photo.src !== entry.photo) Object.assign(photo, { src: entry.photo, hidden: false });
  }
  if ($("remark").value !== draft.note) $("remark").value = draft.note;
  sheet.disabled = draft.by !== undefined;
  $("waiting").hidden = !sheet.disabled;
}

async function save() {
  show();
  try {
    await drafts("readwrite", (store) => store.put(draft));
  } catch {
    delete draft.by;
    show();
    tell("This phone cannot keep the report. Free some of its storage.", true);
  }
}

function change(card, fields) {
  $("message").hidden = true;
  if (!entryOf(card.dataset.part)) draft.parts.push({ part: card.dataset.part });
  Object.assign(entryOf(card.dataset.part), fields);
  return save();
}

async function shrunk(file) {
  const image = await createImageBitmap(file), canvas = document.createElement("canvas");
  const scale = Math.min(1, PHOTO_SIDE / Math.max(image.width, image.height));
  Object.assign(canvas, { width: Math.ceil(image.width * scale), height: Math.ceil(image.height * scale) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.8);
}

sheet.addEventListener("input", async ({ target }) => {
  const card = target.closest(".component");
  if (target === $("remark")) (draft.note = target.value), save();
  else if (target.dataset.field) change(card, { [target.dataset.field]: target.value });
  else if (target.files?.length)
    await shrunk(target.files[0]).then(
      (photo) => change(card, { photo }),
      () => tell("This file is no picture.", true),
    );
});

sheet.addEventListener("click", ({ target }) => {
  if (target.dataset.fault) change(target.closest(".component"), { fault: target.dataset.fault });
});

$("add").addEventListener("click", () => {
  const part = $("another").value.trim();
  if (!part) return $("another").focus();
  const card = cardOf(part) ?? addCard(part);
  if (card.parentElement === $("added")) change(card, { fault: entryOf(card.dataset.part)?.fault ?? "extra" });
  $("another").value = "";
  card.querySelector("details").open = true;
  card.scrollIntoView({ block: "center" });
});

$("submit").addEventListener("click", async () => {
  const open = cards().filter((card) => card.dataset.state !== "ok" && !entryOf(card.dataset.part)?.fault);
  if (open.length) return open[0].scrollIntoView({ block: "center" }), tell(`Decide on each red part first: ${open.length} left.`, true);
  if ($("who") && !$("who").value.trim()) return $("who").focus(), tell("Enter your name first; the report keeps it.", true);
  $("message").hidden = true;
  draft.by = $("who")?.value ?? "";
  await save();
  $("waiting").scrollIntoView({ block: "center" });
  sendWaiting();
});

afterSending = (sent, report) => {
  if (sent.id !== draft.id) return;
  if (report) return location.replace(`/reports/${report.id}`);
  draft = sent;
  show();
};
drafts("readonly", (store) => store.get(draft.id)).then(
  (kept) => ((draft = kept ?? draft), show()),
  () => tell("This browser keeps no data for the page, so a report could be lost. Allow it, and reload.", true),
);
