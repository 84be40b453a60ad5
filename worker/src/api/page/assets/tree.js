// Folds and unfolds the branches of a conversation.

const tree = document.getElementById("tree");

tree?.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  target.ariaExpanded = String(target.ariaExpanded === "false");
  let foldedAt = Number.POSITIVE_INFINITY;
  for (const row of tree.querySelectorAll("li")) {
    const depth = Number(row.dataset.depth);
    row.hidden = depth > foldedAt;
    if (!row.hidden) foldedAt = row.querySelector("[aria-expanded=false]") ? depth : Number.POSITIVE_INFINITY;
  }
});
