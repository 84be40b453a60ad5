// Completes the names of fields, and their values, in the query box.

const MOST_SHOWN = 10;
const COUNTED = ["type", "endpoint", "sender", "host", "intent"];
const DURATIONS = [">100ms", ">1s", ">10s", "[1s TO 5s]"];
/** @type {Record<string, string[]>} */
const FIXED = {
  retried: ["true", "false"],
  system: ["true", "false", "*"],
  size: [">1Ki", ">10Ki", ">=100Ki"],
  processing_time: DURATIONS,
  critical_time: DURATIONS,
  delivery_time: DURATIONS,
};

/** @type {Map<string, Promise<string[]>>} */
const fetched = new Map();

/**
 * @param {HTMLInputElement} box
 * @param {string} field
 * @returns {Promise<string[]>} its values as a query writes them, the most frequent first
 */
function valuesOf(box, field) {
  if (!COUNTED.includes(field)) return Promise.resolve(Object.hasOwn(FIXED, field) ? (FIXED[field] ?? []) : []);
  const address = new URL(box.dataset.values ?? "", document.baseURI);
  address.searchParams.set("field", field);
  // Typing works without them.
  const values = fetched.get(field) ?? fetch(address).then((response) => response.json()).catch(() => []);
  fetched.set(field, values);
  return values;
}

/**
 * @param {HTMLInputElement} box
 * @returns {Promise<{start: number, options: string[]}>} what may take the place of the text from `start` to the caret
 */
async function completions(box) {
  const before = box.value.slice(0, box.selectionStart ?? 0);
  const [, field, value = ""] = /(?:^|[\s(-])(\w+):(?:\((?:[^()]*\s)?)?([^\s()]*)$/.exec(before) ?? [];
  if (field) {
    const typed = value.replace('"', "").toLowerCase();
    const options = (await valuesOf(box, field.toLowerCase())).filter((option) => option.toLowerCase().includes(typed));
    return { start: before.length - value.length, options: options.map((option) => `${option} `) };
  }
  const word = /(?:^|[\s(])-?(\w+)$/.exec(before)?.[1] ?? "";
  const fields = (box.dataset.fields ?? "").split(" ").filter((name) => name.startsWith(word.toLowerCase()));
  const options = word || /(^|\s)$/.test(before) ? fields.map((name) => name + (["header", "body"].includes(name) ? "." : ":")) : [];
  return { start: before.length - word.length, options };
}

/**
 * @param {HTMLInputElement} box
 * @param {HTMLElement} list
 * @returns {void}
 */
function complete(box, list) {
  let start = 0;
  let chosen = -1;

  /** @param {number} place */
  const choose = (place) => {
    chosen = place;
    for (const [own, option] of [...list.children].entries()) option.ariaSelected = String(own === chosen);
    if (chosen < 0) box.removeAttribute("aria-activedescendant");
    else box.setAttribute("aria-activedescendant", `completion-${chosen}`);
  };

  /** @param {string[]} options */
  const offer = (options) => {
    const items = options.slice(0, MOST_SHOWN).map((textContent, place) =>
      Object.assign(document.createElement("li"), { id: `completion-${place}`, role: "option", textContent }),
    );
    list.replaceChildren(...items);
    list.hidden = items.length === 0;
    box.ariaExpanded = String(!list.hidden);
    choose(-1);
  };

  const update = async () => {
    const typed = box.value;
    const found = await completions(box);
    if (typed !== box.value || document.activeElement !== box) return;
    start = found.start;
    offer(found.options);
  };

  /** @param {Element | null | undefined} option */
  const accept = (option) => {
    if (!option) return;
    box.setRangeText(option.textContent ?? "", start, box.selectionStart ?? start, "end");
    offer([]);
    if (option.textContent?.endsWith(":")) update();
  };

  box.addEventListener("input", () => (box.value.slice(0, box.selectionStart ?? 0).match(/(^|\s)$/) ? offer([]) : update()));
  box.addEventListener("blur", () => offer([]));
  box.addEventListener("keydown", (event) => {
    const count = list.children.length;
    if (event.key === "ArrowDown" && count === 0) update();
    else if (event.key === "ArrowDown") choose((chosen + 1) % count);
    else if (event.key === "ArrowUp" && count > 0) choose((chosen < 1 ? count : chosen) - 1);
    else if (["Enter", "Tab"].includes(event.key) && chosen >= 0) accept(list.children[chosen]);
    else return ["Escape", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key) ? offer([]) : undefined;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => {
    // Or the box would lose the focus.
    event.preventDefault();
    accept(event.target instanceof Element ? event.target.closest("li") : null);
  });
}

const box = document.querySelector("#query input");
const list = document.getElementById("completions");
if (box instanceof HTMLInputElement && list) complete(box, list);
