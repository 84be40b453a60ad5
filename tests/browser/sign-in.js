// Signing in, with two workers that take turns behind a path prefix. Their index is incomplete.

const { assert, browse, follow, given, inspect, open, proxy, shows } = require("./support");

async function main() {
  const root = await proxy(given.pages, false);
  const signIn = async (page, address, claims) => {
    await page.goto(root + address);
    assert.ok(page.url().startsWith(`${given.issuer}/authorize?`));
    await page.getByRole("textbox").fill(claims ? JSON.stringify(claims) : "");
    await follow(page, page.getByRole("button"));
  };
  const signOut = (page) => follow(page, page.getByRole("button", { name: "Sign out" }));

  await browse([root, given.issuer], {}, {
    async "a refusal of the issuer, and a token of no use, are explained"(page) {
      await signIn(page, "/", undefined);
      await shows(page.getByRole("alert"), /issuer has refused the sign-in: access_denied/);
      await signIn(page, "/", { aud: "another" });
      await shows(page.getByRole("alert"), /another audience; check Ui\/Scopes/);
      await inspect(page, "sign-in-refused");
      await open(page, `${root}/signed-in?code=stolen&state=unknown`);
      await shows(page.getByRole("alert"), /not begun in this browser/);
    },

    async "somebody without a role sees nothing"(page) {
      await signIn(page, "/", { roles: [] });
      await shows(page.getByRole("alert"), /needs the role reader/);
      assert.equal(await page.evaluate(async () => (await fetch("rows")).status), 403);
      await signOut(page);
    },

    async "a reader comes back to the address that they opened"(page) {
      await signIn(page, "?q=id%3Am-1&sort=time_sent", { roles: ["reader"] });
      assert.equal(page.url(), `${root}/?q=id%3Am-1&sort=time_sent`);
      await shows(page.locator("#total"), /^1 message$/);
      assert.equal(await page.evaluate(() => document.cookie), "");
      assert.equal(await page.evaluate(async () => (await fetch("api/query")).status), 401);
    },

    async "an incomplete index is shown with its cure"(page) {
      await shows(page.locator(".notice.incomplete"), /index is incomplete.*reindex/s);
      await inspect(page, "search-incomplete");
      await open(page, `${root}/status`);
      await shows(page.locator("#ingestion .notice.error"), /Search.*spec.search.rebuild/s);
      await inspect(page, "status-trouble");
    },

    async "a reader can change nothing"(page) {
      await follow(page, page.getByRole("navigation").getByRole("link", { name: "Failed imports" }));
      assert.deepEqual([await page.locator("tbody tr").count(), await page.locator("main button").count()], [1, 0]);
      assert.equal(await page.evaluate(async () => (await fetch("retry", { method: "POST" })).status), 403);
      await signOut(page);
      await inspect(page, "signed-out");
    },

    async "a writer, whose token needs three cookies, deletes"(page) {
      await signIn(page, "/failed-imports", { roles: ["writer"], groups: "g".repeat(6000) });
      page.once("dialog", (dialog) => dialog.accept());
      await follow(page, page.getByRole("button", { name: "Delete" }));
      await shows(page.locator(".empty"), /There are no failed imports/);
    },

    async "a live screen whose token has run out signs in again"(page) {
      await open(page, `${root}/?live=1`);
      const cookie = (await page.context().cookies()).find(({ name }) => name === "auditorium_token");
      await page.context().clearCookies();
      await page.context().addCookies([{ ...cookie, value: given.expiredToken }]);
      await page.waitForURL(`${given.issuer}/authorize?**`);
    },
  });
}

main();
