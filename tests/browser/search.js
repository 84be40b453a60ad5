// The Search screen, over the messages of an incident.

const { readFile } = require("node:fs/promises");
const { assert, browse, follow, given, inspect, open, shows } = require("./support");

const box = (page) => page.getByRole("combobox", { name: "Query" });
const total = async (page) => Number((await page.locator("#total").innerText()).replace(/\D/g, ""));
const keys = (page) => page.locator("tr[data-key]").evaluateAll((rows) => rows.map((row) => row.dataset.key));

async function search(page, query) {
  await box(page).fill(query);
  return follow(page, () => box(page).press("Enter"));
}

browse([given.page], { timezoneId: "Asia/Kolkata" }, {
  async "lists everything, with a chart and facets"(page) {
    const response = await open(page, given.page);
    assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
    assert.equal(await total(page), given.total);
    assert.ok((await page.locator(".plot rect.s0").count()) > 50);
    await inspect(page, "search");
  },

  async "pages on, and Back returns"(page) {
    const first = await keys(page);
    await follow(page, page.getByRole("link", { name: "Next page" }));
    assert.equal(new Set([...first, ...(await keys(page))]).size, 100);
    await page.goBack();
    await page.locator(`tr[data-key="${first[0]}"]`).waitFor();
  },

  async "shows local time, and UTC after a click"(page) {
    const time = page.locator(".rows tbody time").first();
    const instant = Date.parse(await time.getAttribute("datetime"));
    const shown = async () => Date.parse(`${(await time.innerText()).replace(" ", "T")}Z`);
    assert.equal((await shown()) - instant, 5.5 * 3600_000);
    await page.getByRole("button", { name: "Local time (GMT+5:30)" }).click();
    assert.equal(await shown(), instant);
    await page.getByRole("button", { name: "UTC" }).click();
  },

  async "finds the burst by its type, and drags to zoom to it"(page) {
    await follow(page, page.getByRole("link", { name: "By type" }));
    await shows(page.locator("[data-series]").first(), /PriceChanged/);
    await inspect(page, "search-by-type", [".rows tbody"]);
    const [first, last] = [await page.locator(".plot rect.s0").first().boundingBox(), await page.locator(".plot rect.s0").last().boundingBox()];
    await page.mouse.move(first.x + 1, first.y + first.height - 1);
    await page.mouse.down();
    await page.mouse.move(last.x + 1, first.y + first.height - 1);
    const zoomed = await follow(page, () => page.mouse.up());
    assert.ok(Date.parse(zoomed.get("to")) - Date.parse(zoomed.get("from")) < 200_000);
    await shows(page.locator("#facets li").first(), new RegExp(`PriceChanged\\s+${given.burst}`));
    const narrow = await total(page);
    await follow(page, page.getByRole("link", { name: "Zoom out" }));
    assert.ok((await total(page)) > narrow);
  },

  async "takes a time range, from the list or typed in local time"(page) {
    await page.locator("#range summary").click();
    await inspect(page, "search-range", [".rows tbody"]);
    await page.getByLabel("From", { exact: true }).fill("2001-02-03T05:30");
    assert.equal((await follow(page, page.locator("#bounds button"))).get("from"), "2001-02-03T00:00:00.000Z");
    await page.locator("#range summary").click();
    const chosen = await follow(page, page.getByRole("link", { name: "Last hour" }));
    assert.deepEqual([chosen.get("from"), chosen.get("to"), await total(page)], ["-1h", null, given.total]);
  },

  async "leaves a facet's value out, or keeps only it"(page) {
    await follow(page, page.getByRole("link", { name: `Leave out ${given.burstType}` }));
    assert.equal(await total(page), given.total - given.burst);
    await search(page, "processing_time:>1s OR nothing");
    const narrowed = await follow(page, page.locator("#facets").getByRole("link", { name: given.slow, exact: true }));
    assert.equal(narrowed.get("q"), `(processing_time:>1s OR nothing) endpoint:${given.slow}`);
  },

  async "draws latency, and sorts by it"(page) {
    await search(page, "");
    await follow(page, page.locator(".tabs").getByRole("link", { name: "Processing time" }));
    await follow(page, page.locator("thead").getByRole("link", { name: "Processing time" }));
    await shows(page.locator(".rows tbody tr").first(), new RegExp(`${given.slow}.* s\\b`, "s"));
    await page.locator(".plot").hover();
    await shows(page.locator(".legend"), /p50\s+[\d.]+ m?s\s+p95\s+[\d.]+ m?s\s+p99/);
    await inspect(page, "search-latency", [".rows tbody"]);
  },

  async "completes fields and values, by keyboard alone"(page) {
    await open(page, given.page);
    await page.keyboard.press("/");
    await page.keyboard.type("endp");
    await page.getByRole("option", { name: "endpoint:" }).waitFor();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.keyboard.type("billing.w");
    await page.waitForFunction((name) => document.getElementById("completions").textContent === `${name} `, given.slow);
    await page.keyboard.press("ArrowDown");
    await inspect(page, "search-completion", [".rows tbody"]);
    await page.keyboard.press("Enter");
    assert.equal((await follow(page, () => page.keyboard.press("Enter"))).get("q"), `endpoint:${given.slow}`);
    const second = (await keys(page))[1];
    for (const key of "jjjk") await page.keyboard.press(key);
    assert.equal((await follow(page, () => page.keyboard.press("Enter"))).get("id"), second);
  },

  async "shows a member of the body as a column, and exports it"(page) {
    await open(page, `${given.page}?q=SO91123043`);
    await page.getByText("Columns", { exact: true }).click();
    await page.getByLabel("Conversation").uncheck();
    await page.getByLabel("A header or a member of the body").fill("body.Customer.Email");
    await inspect(page, "search-columns");
    await follow(page, page.locator("#columns button"));
    await shows(page.locator(".rows tbody td:last-child").first(), /^ada@example.com$/);
    await page.getByText("Export", { exact: true }).click();
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: /^CSV/ }).click()]);
    const lines = (await readFile(await download.path(), "utf8")).split("\r\n");
    assert.deepEqual([lines.length, lines[0].split(",").at(-1), lines[1].split(",").at(-1)], [10, '"body.Customer.Email"', '"ada@example.com"']);
  },

  async "shows a mistake beside the box, with the caret at it"(page) {
    await search(page, "😀x tpye:OrderPlaced");
    await shows(page.getByRole("alert"), /character 4: there is no field tpye; write type/);
    assert.equal(await box(page).evaluate((box) => box.selectionStart), 4);
    await inspect(page, "search-mistake");
  },

  async "says what to do about an empty result"(page) {
    await open(page, `${given.page}?q=SO91123043+or+nothing&from=-5m`);
    await shows(page.locator(".empty"), /No message matches.*capitals.*Search all time/s);
    await inspect(page, "search-empty");
  },

  async "shows that it is loading, and that no worker answers"(page) {
    const held = new Promise((resolve) => page.route("**/rows*", resolve, { times: 1 }));
    await page.goto(given.page);
    await page.locator("#rows .loading").waitFor();
    await (await held).abort();
    await shows(page.locator("#rows").getByRole("alert"), /No worker answers/);
    await inspect(page, "search-error");
    await follow(page, page.getByRole("button", { name: "Try again" }));
    assert.equal(await total(page), given.total);
  },

  async "follows new messages live"(page) {
    await search(page, "type:Latecomer");
    await follow(page, page.getByRole("link", { name: "Follow live" }));
    await shows(page.locator(".empty"), /No message matches/);
    await fetch(given.publish, { method: "POST" });
    await page.locator("tr.fresh").getByText("Latecomer").waitFor();
  },

  async "keeps a chosen theme"(page) {
    await page.getByRole("button", { name: "Light" }).click();
    await open(page, `${given.page}status`);
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(17, 20, 26)");
  },
});
