// Takes the README's picture.

const { browse, given, open } = require("./support");

browse([given.page], { viewport: { width: 1360, height: 720 }, timezoneId: "UTC" }, {
  async Search(page) {
    await open(page, `${given.page}?q=${encodeURIComponent("-intent:reply processing_time:>5ms")}&from=-30m&by=endpoint&sort=processing_time`);
    await page.screenshot({ path: given.file });
  },
});
