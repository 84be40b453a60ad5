// The other screens, behind a proxy that takes a prefix off the path.

const { readFile } = require("node:fs/promises");
const { assert, browse, follow, given, inspect, open, proxy, serve, shows } = require("./support");

async function main() {
  const root = await proxy([given.page], true);
  const form = `<form method="post" action="${root}/retry"><button>Go</button></form>`;
  const elsewhere = `http://127.0.0.1:${await serve((_, response) => response.setHeader("content-type", "text/html").end(form))}`;
  const region = (page, name) => page.getByRole("region", { name, exact: true });
  const openMessage = async (page, query) => {
    await open(page, `${root}?q=${encodeURIComponent(query)}`);
    await follow(page, page.locator("a.open").first());
  };
  const download = async (page) => {
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "Download" }).click()]);
    return readFile(await file.path());
  };
  const isText = async (page) => {
    assert.ok((await page.locator("main").innerText()).includes(given.markup), page.url());
    assert.equal(await page.locator("main :is(img, script, marquee)").count(), 0);
  };

  await browse([root, elsewhere], {}, {
    async "a message has its headers, timings, body and trace"(page) {
      await openMessage(page, "type:OrderPlaced SO91123043");
      await shows(region(page, "Timings"), /Delivery time\s+150 ms.*Critical time\s+300 ms/s);
      await shows(region(page, "Headers"), /NServiceBus.ProcessingEndpoint\s+Sales.Worker/);
      await shows(region(page, "Body"), /\n {2}"Customer": \{\n {4}"Email": "ada@example.com"\n {2}\},/);
      assert.equal(await page.getByRole("link", { name: /^Trace/ }).getAttribute("href"), `https://traces.example/t/${given.trace}`);
      await inspect(page, "message");
    },

    async "a click on a value filters by it"(page) {
      const found = await follow(page, region(page, "Body").getByRole("link", { name: "149.5" }));
      assert.deepEqual([found.get("q"), await page.locator("#total").innerText()], ["body.Total:149.5", "8 messages"]);
      await page.goBack();
      await follow(page, region(page, "Headers").getByRole("link", { name: /^00-/ }));
      await shows(page.locator("#total"), /^1 message$/);
    },

    async "a conversation is a tree that folds"(page) {
      await follow(page, page.locator("a.open"));
      await follow(page, page.getByRole("link", { name: "Conversation" }));
      const rows = () => page.locator("#tree li:visible").evaluateAll((rows) => rows.map((row) => `${row.dataset.depth} ${row.querySelector("a").textContent}`));
      const all = await rows();
      assert.deepEqual([all.length, all[1], all[all.indexOf("2 ChargeCard") + 2]], [8, "1 OrderPlaced", "4 ShipOrder"]);
      await shows(page.locator("li[aria-current]"), /OrderPlaced/);
      await inspect(page, "conversation");
      await page.locator("#tree li", { hasText: "ChargeCard" }).getByRole("button").click();
      assert.deepEqual(await rows(), all.filter((row) => !/CardCharged|ShipOrder/.test(row)));
    },

    async "a saga is stepped through, with what each change changed"(page) {
      await follow(page, page.getByRole("link", { name: "OrderPlaced" }));
      await follow(page, page.getByRole("link", { name: /^OrderPolicy/ }));
      await shows(region(page, "What happened"), /Handled\s+OrderPlaced.*Sent\s+ChargeCard/s);
      await follow(page, () => page.keyboard.press("j"));
      await follow(page, page.getByRole("link", { name: "Next" }));
      await shows(region(page, "What changed"), /After\s+Status\s+Reserved\s+Overdue\s+Reminders\s+0\s+1\s+2 values in common/);
      await inspect(page, "saga");
    },

    async "a conversation of 5,000 is all there"(page) {
      await open(page, `${root}/conversation?id=large`);
      assert.equal(await page.locator("#tree li").count(), 5000);
      // The accessibility check would take minutes over thousands of rows that are all alike.
      await page.locator("#tree li:nth-child(n+80)").evaluateAll((rows) => rows.map((row) => row.remove()).length);
      await inspect(page, "conversation-large");
    },

    async "two processings of one id are compared, and so are any two messages"(page) {
      await openMessage(page, "id:twice");
      await follow(page, region(page, "Processings of this id").getByRole("link", { name: "Compare" }));
      await shows(region(page, "Body"), /Order.Kund\s+(Björk\s+Åsa|Åsa\s+Björk)/);
      await inspect(page, "compare");
      await open(page, `${root}?q=SO91123043`);
      for (const place of [0, 1]) await page.getByLabel("Compare this message").nth(place).check();
      await follow(page, page.getByRole("button", { name: "Compare" }));
      await shows(region(page, "Body"), /Nothing differs/);
      await shows(region(page, "Headers"), /ShipOrder/);
    },

    async "XML, bytes, a large body and other scripts are shown as what they are"(page) {
      await openMessage(page, "id:twice endpoint:Left");
      await shows(region(page, "Body"), /<Order xmlns="urn:shop">\n {2}<Kund>Björk<\/Kund>\n/);
      await inspect(page, "message-xml");
      await follow(page, region(page, "Body").getByRole("link", { name: "B-2" }));
      await shows(page.locator("#total"), /^2 messages$/);
      await openMessage(page, "id:binary");
      await shows(region(page, "Body"), /0000 {2}00 01 02 03.*Only the start is shown/s);
      assert.deepEqual(await download(page), Buffer.from(Array.from({ length: 5000 }, (_, place) => place % 256)));
      await inspect(page, "message-binary");
      await openMessage(page, "id:large");
      await shows(region(page, "Body"), /"Sku": "S-0".*Only the start is shown/s);
      assert.equal((await download(page)).length, given.largeBytes);
      await page.locator(".body > :nth-child(n+80)").evaluateAll((members) => members.map((it) => it.remove()).length);
      await inspect(page, "message-large");
      await openMessage(page, "注文");
      await inspect(page, "message-scripts");
      await open(page, `${root}?q=${encodeURIComponent("conversation:odd")}&by=type&columns=processed_at,type,endpoint,host,body`);
      await inspect(page, "search-odd");
    },

    async "markup stays text on every screen"(page) {
      const markup = encodeURIComponent(given.markup);
      await openMessage(page, "marquee");
      await isText(page);
      const key = new URL(page.url()).searchParams.get("id");
      await inspect(page, "message-markup");
      for (const address of [
        "?q=marquee&by=endpoint&columns=type,endpoint,id,header.Own.Markup,body",
        `?q=${markup}%22`,
        `?columns=${markup}`,
        `/conversation?id=${markup}`,
        `/saga?id=${given.markedSaga}`,
        "/failed-imports",
        "/status",
      ]) {
        await open(page, root + address);
        await isText(page);
      }
      await open(page, `${root}/compare?id=${key}&id=${key}`);
      await page.getByText("in common").last().click();
      await isText(page);
    },

    async "what does not exist says so"(page) {
      for (const screen of ["message", "conversation", "failed-import"]) {
        assert.equal((await open(page, `${root}/${screen}?id=gone`)).status(), 404);
        await shows(page.locator(".empty"), /There is no such/);
      }
      await inspect(page, "missing");
    },

    async "the status has the rate, the backlog and what takes the room"(page) {
      await open(page, `${root}/status`);
      await page.waitForFunction(() => /Waiting in the queue\s*0/.test(document.body.innerText));
      await shows(region(page, "Ingestion"), /Stored a second\s+[\d,]+.*Workers that ingest\s+1\s+Failed imports\s+2\s+No worker reports/s);
      await shows(region(page, "What is stored"), new RegExp(`Messages\\s+${given.total.toLocaleString("en")}.*Retention\\s+7d.*Share\\s+Depot.Messages.CratePacked\\s+5,00\\d`, "s"));
      await inspect(page, "status");
    },

    async "another site cannot trigger a change"(page) {
      await page.goto(elsewhere);
      await follow(page, page.getByRole("button"));
      await shows(page.getByRole("alert"), /Nothing was changed/);
    },

    async "a failed import is read, retried and deleted"(page) {
      await follow(page, page.getByRole("link", { name: "Failed imports" }));
      await inspect(page, "failed-imports");
      await follow(page, page.getByRole("button", { name: "Retry all" }));
      await shows(page.getByRole("status"), /0 imported, 2 still failing/);
      await follow(page, page.locator("tr", { hasText: "marquee" }).locator("a.open"));
      await isText(page);
      assert.equal((await download(page)).toString(), given.markup);
      await inspect(page, "failed-import");
      await follow(page, page.getByRole("button", { name: "Retry" }));
      await shows(page.getByRole("status"), /0 imported, 1 still failing/);
      page.once("dialog", (dialog) => dialog.dismiss());
      await page.getByRole("button", { name: "Delete" }).first().click();
      for (const left of [1, 0]) {
        page.once("dialog", (dialog) => dialog.accept());
        await follow(page, page.getByRole("button", { name: "Delete" }).first());
        assert.equal(await page.locator("tbody tr").count(), left);
      }
      await shows(page.locator(".empty"), /There are no failed imports/);
    },
  });
}

main();
