// Shared access signatures, and the unsigned tokens of the tests' token server.
const { createHmac } = require("node:crypto");
const { Refusal } = require("./state");

const KEY = "hunter2=";
const POLICIES = { manage: ["Manage", "Listen", "Send"], listen: ["Listen"], send: ["Send"], use: ["Listen", "Send"] };

const unauthorized = (why) => new Refusal("amqp:unauthorized-access", 401, why);
const pathOf = (uri) => uri.replace(/^\w+:\/\/[^/]*/, "").replace(/^\/|\/$/g, "").toLowerCase();
const covers = (scope, path) => scope === "" || `${path}/`.startsWith(`${scope}/`);

function readSignature(token) {
  const fields = Object.fromEntries(token.replace("SharedAccessSignature ", "").split("&").map((it) => it.split("=")));
  const expected = createHmac("sha256", KEY).update(`${fields.sr}\n${fields.se}`).digest("base64");
  if (decodeURIComponent(fields.sig) !== expected || !POLICIES[fields.skn]) throw unauthorized("InvalidSignature");
  return { scope: pathOf(decodeURIComponent(fields.sr)), rights: POLICIES[fields.skn], expires: fields.se * 1000 };
}

function readJwt(token) {
  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
  if (claims.aud !== "https://servicebus.azure.net") throw unauthorized("InvalidAudience");
  return { scope: "", rights: POLICIES.use, expires: claims.exp * 1000 };
}

// What a token allows on `path`, and until when.
function read(type, token, path) {
  const isSignature = token.startsWith("SharedAccessSignature ");
  // Microsoft's Python SDK calls its signatures "jwt" too.
  if (type !== "jwt" && !(isSignature && type === "servicebus.windows.net:sastoken")) throw unauthorized("MalformedToken");
  const grant = isSignature ? readSignature(token) : readJwt(token);
  if (grant.expires <= Date.now()) throw unauthorized("ExpiredToken");
  if (!covers(grant.scope, path)) throw unauthorized("InvalidAudience");
  return { ...grant, scope: path };
}

const allows = (grants, path, right) =>
  [...grants].some((it) => covers(it.scope, path) && it.rights.includes(right) && it.expires > Date.now());

function demand(grants, path, right) {
  if (!allows(grants, path, right)) throw unauthorized(`Unauthorized access. '${right}' claim(s) are required`);
}

module.exports = { allows, demand, pathOf, read };
