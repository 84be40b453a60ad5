// The management API, and /$control for the tests.
const { text } = require("node:stream/consumers");
const { Queue, queues } = require("./queue");
const { Refusal, spendCredits, state, unlessRefused } = require("./state");
const tokens = require("./tokens");

// The real service ignores an element that is out of this order.
const ORDER = ["LockDuration", "MaxSizeInMegabytes", "MaxDeliveryCount", "EnableBatchedOperations", "EnablePartitioning"];
const NAMESPACE = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect";

function create(name, xml) {
  if (queues.has(name)) throw new Refusal("", 409, "The messaging entity already exists");
  const given = [...xml.matchAll(/<(?:\w+:)?(\w+)>([^<]+)</g)].filter(([, element]) => ORDER.includes(element));
  const places = given.map(([, element]) => ORDER.indexOf(element));
  if (!xml.includes(NAMESPACE) || places.some((place, index) => place < places[index - 1])) {
    throw new Refusal("", 400, "The queue's description cannot be read");
  }
  const elements = { LockDuration: "PT1M", MaxDeliveryCount: 10, ...Object.fromEntries(given.map((it) => it.slice(1))) };
  const [, minutes = 0, seconds = 0] = elements.LockDuration.match(/^PT(?:(\d+)M)?(?:(\d+)S)?$/);
  const lockMilliseconds = (minutes * 60 + Number(seconds)) * 1000;
  const isPartitioned = elements.EnablePartitioning === "true";
  return new Queue(name, { elements, lockMilliseconds, isPartitioned, maxDeliveries: Number(elements.MaxDeliveryCount) });
}

function describe({ name, description, messages, deadLetters }) {
  const elements = Object.entries(description.elements).map(([element, value]) => `<${element}>${value}</${element}>`);
  return `<entry xmlns="http://www.w3.org/2005/Atom"><title type="text">${name}</title><content type="application/xml">
    <QueueDescription xmlns="${NAMESPACE}">${elements.join("")}
    <CountDetails xmlns:d2p1="http://schemas.microsoft.com/netservices/2011/06/servicebus">
    <d2p1:ActiveMessageCount>${messages.size}</d2p1:ActiveMessageCount>
    <d2p1:DeadLetterMessageCount>${deadLetters.messages.size}</d2p1:DeadLetterMessageCount>
    </CountDetails></QueueDescription></content></entry>`;
}

function manage({ method, headers }, url, body) {
  const name = tokens.pathOf(decodeURIComponent(url.pathname));
  const [, bearer, token] = (headers.authorization ?? "").match(/^(Bearer )?(.*)$/);
  tokens.demand([tokens.read(bearer ? "jwt" : "servicebus.windows.net:sastoken", token, name)], name, "Manage");
  if (!url.searchParams.has("api-version")) throw new Refusal("", 400, "api-version is missing");
  spendCredits();
  if (method === "PUT") return [201, describe(create(name, body))];
  if (method === "DELETE") return [queues.delete(name) ? 200 : 404, ""];
  const feed = '<feed xmlns="http://www.w3.org/2005/Atom"><title type="text">Publicly Listed Services</title></feed>';
  return [200, queues.has(name) ? describe(queues.get(name)) : feed];
}

async function answer(request, response) {
  const [url, body] = [new URL(request.url, "http://host"), await text(request).catch(() => "")];
  if (url.pathname === "/$control") return response.end(JSON.stringify(Object.assign(state, JSON.parse(body))));
  const [status, xml] = unlessRefused(
    () => manage(request, url, body),
    ({ status, error }) => [status, `<Error><Code>${status}</Code><Detail>${error.description}</Detail></Error>`],
  );
  return response.writeHead(status, { "content-type": "application/atom+xml" }).end(xml);
}

module.exports = { answer };
