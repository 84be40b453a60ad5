// Erasing what a search has found.

const { assert, browse, follow, given, inspect, open, shows } = require("./support.js");

browse([given.page], {}, {
  async "only a search that narrows offers to erase"(page) {
    await open(page, `${given.page}erasures`);
    await shows(page.locator(".empty"), /Nothing has been erased/);
    await open(page, given.page);
    assert.equal(await page.getByRole("link", { name: "Erase…" }).count(), 0);
    await open(page, `${given.page}?q=marigold&from=-1h`);
    await follow(page, page.getByRole("link", { name: "Erase…" }));
    await shows(page.getByRole("heading", { level: 1 }), /Erase 2 messages/);
    await inspect(page, "erase");
  },

  async "it takes a reason and a confirmation"(page) {
    const button = page.getByRole("button", { name: "Erase 2 messages" });
    await page.getByLabel("Reason").fill(given.markup);
    page.once("dialog", (dialog) => dialog.dismiss());
    await button.click();
    assert.deepEqual(await (await page.request.get(`${given.page}api/erasures`)).json(), []);
    page.once("dialog", (dialog) => dialog.accept());
    await follow(page, button);
    assert.ok((await page.locator("tbody tr").innerText()).includes(given.markup));
    await inspect(page, "erasures");
    await open(page, `${given.page}?q=marigold`);
    await shows(page.locator("#total"), /^1 message/);
  },
});
