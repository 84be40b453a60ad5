// What the scripts share: Chromium, the checks that every screen must pass, and a proxy like an Ingress.

const assert = require("node:assert/strict");
const http = require("node:http");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const given = JSON.parse(process.env.GIVEN);

/** Runs each step on one tab. Any error of a script, breach of the policy or request to another host fails the step. */
async function browse(origins, options, steps) {
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  const browser = await chromium.launch({ executablePath: process.env.BROWSER, args });
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
  context.setDefaultTimeout(120_000);
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => line.type() === "error" && !line.text().includes("Failed to load resource") && faults.push(line.text()));
  page.on("request", (request) => origins.some((it) => request.url().startsWith(new URL(it).origin)) || faults.push(request.url()));
  try {
    for (const [name, step] of Object.entries(steps)) {
      console.log(name);
      await step(page);
      assert.deepEqual(faults, []);
    }
  } finally {
    await browser.close();
  }
}

/** Waits until every part has come. */
async function settled(page) {
  await page.waitForLoadState();
  await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
}

async function open(page, address) {
  const response = await page.goto(address);
  await settled(page);
  return response;
}

/** Does something that leads to another address. */
async function follow(page, action) {
  await Promise.all([page.waitForEvent("load"), typeof action === "function" ? action() : action.click()]);
  await settled(page);
  return new URL(page.url()).searchParams;
}

async function shows(locator, pattern) {
  assert.match(await locator.innerText(), pattern);
}

/** In both themes, the screen is accessible and fits the narrowest window. AUDITORIUM_SCREENSHOTS names a folder for pictures. */
async function inspect(page, name, exclude = []) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["dark", 1024], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const folder = process.env.AUDITORIUM_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png` });
    const { violations } = await page.evaluate((exclude) => axe.run({ exclude }, { resultTypes: ["violations"] }), exclude);
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${name}, ${colorScheme}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth > innerWidth), false, `${name} is too wide`);
  }
}

/** Serves on loopback until the script ends. Gives its port. */
async function serve(handle) {
  const server = http.createServer(handle).on("connection", (socket) => socket.unref());
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve).unref());
  return server.address().port;
}

/** Has the workers take turns under `/audit`. With `strips`, it takes that off the path. Gives the page's address. */
async function proxy(workers, strips) {
  let turn = 0;
  const port = await serve((request, response) => {
    if (!request.url.startsWith("/audit")) return response.writeHead(404).end();
    const path = strips ? request.url.replace(/^\/audit\/?/, "/") : request.url;
    const headers = { ...request.headers, ...(strips && { "x-forwarded-prefix": "/audit" }) };
    const { hostname, port } = new URL(workers[turn++ % workers.length]);
    const onward = http.request({ hostname, port, path, headers, method: request.method, agent: false }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    });
    request.pipe(onward).on("error", () => response.destroy());
  });
  return `http://localhost:${port}/audit`;
}

module.exports = { assert, browse, follow, given, inspect, open, proxy, serve, settled, shows };
