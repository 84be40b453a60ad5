// The nodes $cbs and QUEUE/$management, which answer requests.
const { types } = require("rhea");
const { Queue } = require("./queue");
const { Refusal, spendCredits, state, unlessRefused } = require("./state");
const tokens = require("./tokens");

const badRequest = (why) => new Refusal("com.microsoft:argument-error", 400, why);

function putToken(connection, { application_properties: properties, body }) {
  if (properties.operation !== "put-token" || typeof body !== "string") throw badRequest("This is no put-token");
  const path = tokens.pathOf(properties.name);
  connection.grants.set(path, tokens.read(properties.type, body, path));
  state.counts.tokens++;
  return { status: 202 };
}

function manage(connection, path, { application_properties: properties, body }) {
  tokens.demand(connection.grants.values(), path, "Listen");
  const queue = Queue.find(path);
  spendCredits();
  switch (properties.operation) {
    case "com.microsoft:renew-lock": {
      // One lost lock fails the request, and no other is renewed.
      const locks = body["lock-tokens"].map((token) => queue.held(token.toString("hex")));
      if (new Set(locks.map((lock) => lock.message.partition)).size > 1) throw badRequest("The locks span partitions");
      const until = Date.now() + queue.description.lockMilliseconds;
      for (const lock of locks) lock.until = until;
      state.counts.renewals += locks.length;
      return { status: 200, body: { expirations: types.wrap_array(locks.map(() => until), 0x83) } };
    }
    case "com.microsoft:peek-message": {
      state.counts.peeks++;
      const message = queue.peek(Number(body["from-sequence-number"]));
      return message ? { status: 200, body: { messages: [{ message: queue.encode(message) }] } } : { status: 204 };
    }
    default:
      throw badRequest(`The operation ${properties.operation} is not known`);
  }
}

// The reply to `request`.
function reply(connection, address, request) {
  const isCbs = address === "$cbs";
  const { status, body, description = "OK" } = unlessRefused(
    () => (isCbs ? putToken(connection, request) : manage(connection, address.replace("/$management", ""), request)),
    (refusal) => ({ status: refusal.status, description: refusal.error.description }),
  );
  const [code, text] = isCbs ? ["status-code", "status-description"] : ["statusCode", "statusDescription"];
  const application_properties = { [code]: types.wrap_int(status), [text]: description };
  return { correlation_id: request.message_id, application_properties, body };
}

module.exports = { reply };
