// Connections and links.
const rhea = require("rhea");
const frames = require("rhea/lib/frames");
const Session = require("rhea/lib/session");
const nodes = require("./nodes");
const { Queue, queues } = require("./queue");
const { Refusal, spendCredits, state, unlessRefused } = require("./state");
const tokens = require("./tokens");

const BATCH = 0x80013700;
const MOST_UNSETTLED = 5000;
const LONGEST_PROPERTY = 32 << 10;
const FIRST_TOKEN_MILLISECONDS = 20_000;

// Messages are stored as they came, so rhea must not decode them.
const decode = rhea.message.decode;
rhea.message.decode = (payload) => payload;
// Microsoft's library answers a session's echo, and rhea does not.
const onFlow = Session.prototype.on_flow;
Session.prototype.on_flow = function (frame) {
  onFlow.call(this, frame);
  if (frame.performative.echo && frame.performative.handle === undefined) this._write_flow();
};

const options = {
  require_sasl: true,
  tcp_no_delay: true,
  max_frame_size: 64 << 10,
  channel_max: 4999,
  idle_time_out: 60_000,
  autoaccept: false,
  autosettle: false,
  treat_modified_as_released: false,
  session_buffer_size: { incoming: 5000, outgoing: 1 << 20 },
};
const container = rhea.create_container();
container.sasl_server_mechanisms.enable_anonymous();
container.sasl_server_mechanisms.MSSBCBS = container.sasl_server_mechanisms.ANONYMOUS;
// The links to queues.
const links = new Set();

container.on("connection_open", ({ connection }) => {
  connection.grants = new Map();
  const refusal = { condition: "amqp:unauthorized-access", description: "No token was put in time" };
  setTimeout(() => connection.grants.size || connection.close(refusal), FIRST_TOKEN_MILLISECONDS);
});

function attach(link, address, right) {
  const { source, target, snd_settle_mode, rcv_settle_mode } = link.remote.attach;
  const path = tokens.pathOf(address);
  const accept = () => {
    link.isNode = path === "$cbs" || path.endsWith("/$management");
    if (!link.isNode) {
      tokens.demand(link.connection.grants.values(), path, right);
      spendCredits();
      link.queue = Queue.find(path);
      links.add(link);
      if (link.is_sender()) link.queue.receivers.add(link);
    }
    Object.assign(link, { path, right, lastUse: Date.now(), unsettled: 0 });
    Object.assign(link.local.attach, { snd_settle_mode, rcv_settle_mode, max_message_size: state.largestMessage });
    link.set_source({ address: source?.address });
    link.set_target({ address: target?.address });
  };
  unlessRefused(accept, (refusal) => link.close(refusal.error));
}
container.on("sender_open", ({ sender }) => attach(sender, sender.source.address, "Listen"));
container.on("receiver_open", ({ receiver }) => attach(receiver, receiver.target.address, "Send"));

// Its locks end with it.
function drop(link) {
  if (!links.delete(link)) return;
  link.queue.receivers.delete(link);
  for (const lock of link.queue.locks.values()) if (lock.link === link) link.queue.unlock(lock);
}

function detach(link, condition, description) {
  drop(link);
  link.close({ condition, description });
}

container.on("sender_close", ({ sender }) => drop(sender));
container.on("receiver_close", ({ receiver }) => drop(receiver));
container.on("session_close", ({ session }) => session.each_link(drop));
for (const event of ["connection_close", "disconnected"]) container.on(event, ({ connection }) => connection.each_link(drop));
for (const event of ["error", "protocol_error"]) container.on(event, (error) => console.error(error));

// rhea would merge a refusal with its neighbour, so each is written at once.
function settle(delivery, outcome) {
  if (outcome) {
    const fields = { role: delivery.link.is_receiver(), first: delivery.id, settled: true, state: outcome.described() };
    delivery.link.session.output(frames.disposition(fields));
    delivery.settled = true;
  } else {
    delivery.update(true, rhea.message.accepted().described());
  }
  delivery.remote_settled = true;
}
const rejection = (refusal) => rhea.message.rejected({ error: refusal.error });

function deliver(queue) {
  // A message is locked when it is picked, even if the session's window keeps it from being sent.
  const hasCredit = ({ credit, session: { outgoing } }) => credit > outgoing.next_delivery_id - outgoing.next_pending_delivery;
  for (const link of state.isThrottling ? [] : [...queue.receivers]) {
    while (hasCredit(link) && links.has(link)) {
      const lock = queue.lockNext(link);
      if (!lock) break;
      link.send(queue.encode(lock.message, lock.until), lock.tag, 0).token = lock.token;
      link.lastUse = Date.now();
      if (link.local.attach.snd_settle_mode === 1) queue.complete(lock);
      else if (++link.unsettled > MOST_UNSETTLED) detach(link, "amqp:resource-limit-exceeded", "Too many are unsettled");
      // The next messages go to another link first.
      queue.receivers.delete(link) && queue.receivers.add(link);
    }
  }
}
container.on("sender_flow", ({ sender }) => links.has(sender) && deliver(sender.queue));

function checkSize(payload) {
  const tooLarge = (what) => new Refusal("amqp:link:message-size-exceeded", 413, `${what} exceeds its limit`);
  if (payload.length > state.largestMessage) throw tooLarge("The message");
  const properties = payload.length > LONGEST_PROPERTY ? Object.values(decode(payload).application_properties ?? {}) : [];
  if (properties.some((value) => Buffer.byteLength(String(value)) > LONGEST_PROPERTY)) throw tooLarge("A property");
}

container.on("message", ({ receiver, session, connection, delivery, message: payload, format }) => {
  receiver.lastUse = Date.now();
  if (receiver.isNode) {
    const request = decode(payload);
    const isForReplies = (link) => link.path === receiver.path && (request.reply_to ?? link.target.address) === link.target.address;
    settle(delivery);
    session.find_sender(isForReplies).send(nodes.reply(connection, receiver.path, request)).settled = true;
  } else if (links.has(receiver)) {
    const send = () => {
      if (state.sendsLeft-- === 0) state.isThrottling = true;
      spendCredits();
      checkSize(payload);
      for (const one of format === BATCH ? [decode(payload).body.content].flat() : [payload]) receiver.queue.send(one);
    };
    settle(delivery, unlessRefused(send, rejection));
    deliver(receiver.queue);
  }
});

for (const outcome of ["accepted", "released", "modified", "rejected"]) {
  container.on(outcome, ({ sender: link, delivery }) => {
    if (!links.has(link) || delivery.settled) return;
    link.unsettled--;
    link.lastUse = Date.now();
    const carryOut = () => {
      spendCredits();
      const lock = link.queue.held(delivery.token);
      if (outcome === "accepted") link.queue.complete(lock);
      else link.queue.unlock(lock, outcome === "rejected");
    };
    settle(delivery, unlessRefused(carryOut, rejection));
  });
}

setInterval(() => {
  for (const link of links) {
    if (!tokens.allows(link.connection.grants.values(), link.path, link.right)) {
      state.counts.expiredTokens++;
      detach(link, "amqp:unauthorized-access", "The token has expired");
    } else if (Date.now() - link.lastUse > state.idleMilliseconds) {
      state.counts.idleLinks++;
      detach(link, "amqp:link:detach-forced", "The link was idle for too long");
    }
  }
  for (const queue of queues.values()) {
    queue.expireLocks();
    deliver(queue);
  }
}, 100);

module.exports = { container, options };
