const tabs = [...document.querySelectorAll("nav button")];
const kernels = [...document.querySelectorAll("article")];

// Marks what belongs to one source line, and brings it into view in the panes that were not clicked.
function choose(kernel, line, clicked) {
  for (const part of kernel.querySelectorAll("[data-line]"))
    part.classList.toggle("chosen", part.dataset.line === line);
  for (const pane of kernel.querySelectorAll("section > div")) {
    const parts = [...pane.querySelectorAll(".chosen")];
    const telling = parts.findLast((part) => /mma|mfma|global|buffer_|cp\.async|shared|LDG|STG|UTMA/i.test(part.textContent));
    const target = pane.closest(".pictures") ? parts[0] : telling ?? parts[0];
    if (target && !pane.contains(clicked)) pane.scrollTop = target.offsetTop - 60;
  }
}

function show(index) {
  tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", i === index));
  kernels.forEach((kernel, i) => (kernel.hidden = i !== index));
  const kernel = kernels[index];
  const first = kernel.querySelector(".dearest") ?? kernel.querySelector(".finding");
  if (first && !kernel.querySelector(".chosen")) choose(kernel, first.closest(".line").dataset.line);
}

function respond(event) {
  const part = event.target.closest("[data-line]");
  if (part) choose(part.closest("article"), part.dataset.line, part);
}

// Shows the other of a kernel's two forms of assembly.
function swap(event) {
  if (event.type === "keydown" && event.key !== "Enter") return;
  const kernel = event.target.closest("article");
  for (const pane of kernel.querySelectorAll(".assembly")) pane.hidden = !pane.hidden;
  choose(kernel, kernel.querySelector(".line.chosen")?.dataset.line);
}

for (const link of document.querySelectorAll(".swap"))
  for (const type of ["click", "keydown"]) link.addEventListener(type, swap);
tabs.forEach((tab, index) => tab.addEventListener("click", () => show(index)));
document.addEventListener("click", respond);
document.addEventListener("focusin", respond);
if (kernels.length) show(0);
