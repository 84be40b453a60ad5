// Queues, with their locks and delivery counts.
const { randomBytes } = require("node:crypto");
const { message: sections, types } = require("rhea");
const { Refusal, state } = require("./state");

const DEAD_LETTERS = "/$deadletterqueue";
const PARTITIONS = 16;
const queues = new Map();

class Queue {
  constructor(name, description) {
    Object.assign(this, { name, description, last: 0, messages: new Map(), ready: [], head: 0 });
    Object.assign(this, { locks: new Map(), receivers: new Set() });
    queues.set(name, this);
    if (!name.endsWith(DEAD_LETTERS)) {
      this.deadLetters = new Queue(name + DEAD_LETTERS, { ...description, maxDeliveries: Infinity });
    }
  }

  static find(name) {
    if (!queues.has(name)) throw new Refusal("amqp:not-found", 404, `The messaging entity '${name}' could not be found`);
    return queues.get(name);
  }

  // The broker writes a header and annotations of its own, and leaves the other sections as they are.
  send(payload) {
    const reader = new types.Reader(payload);
    let ttl;
    while (payload[reader.position + 1] === 0x53 && payload[reader.position + 2] <= 0x72) {
      const section = reader.read();
      if (Number(section.descriptor.value) === 0x70) ttl = section.value[2]?.value;
    }
    const enqueued = Date.now();
    const bare = Buffer.from(payload.subarray(reader.position));
    this.add({ bare, ttl, enqueued, expires: ttl ? enqueued + ttl : Infinity, deliveries: 0 });
  }

  add(message) {
    message.sequence = ++this.last;
    message.partition = this.description.isPartitioned ? 1 + (this.last % PARTITIONS) : 0;
    this.messages.set(message.sequence, message);
    this.ready.push(message);
  }

  encode({ bare, ttl, enqueued, deliveries, sequence, partition, source }, lockedUntil) {
    const number = Buffer.alloc(8);
    number.writeBigInt64BE((BigInt(partition) << 48n) + BigInt(sequence));
    const annotations = {
      "x-opt-enqueued-time": new Date(enqueued),
      "x-opt-sequence-number": types.Long(number),
      ...(lockedUntil && { "x-opt-locked-until": new Date(lockedUntil) }),
      ...(source && { "x-opt-deadletter-source": source }),
    };
    const writer = new types.Writer();
    writer.write(sections.header({ durable: true, ttl, delivery_count: deliveries }).described());
    writer.write(types.described_nc(types.wrap_ulong(0x72), types.wrap_symbolic_map(annotations)));
    return Buffer.concat([writer.toBuffer(), bare]);
  }

  // Locks the next message for `link`.
  lockNext(link) {
    while (this.head < this.ready.length) {
      const message = this.ready[this.head];
      this.ready[this.head++] = undefined;
      if (this.head === this.ready.length) [this.ready, this.head] = [[], 0];
      if (message.expires <= Date.now()) {
        this.messages.delete(message.sequence);
        continue;
      }
      const tag = randomBytes(16);
      const swapped = [3, 2, 1, 0, 5, 4, 7, 6].map((place) => tag[place]);
      const token = Buffer.from([...swapped, ...tag.subarray(8)]).toString("hex");
      const lock = { message, link, tag, token, until: Date.now() + this.description.lockMilliseconds };
      this.locks.set(token, lock);
      return lock;
    }
    return undefined;
  }

  held(token) {
    const lock = this.locks.get(token);
    if (lock?.until > Date.now()) return lock;
    throw new Refusal("com.microsoft:message-lock-lost", 410, "The lock supplied is invalid");
  }

  complete(lock) {
    this.locks.delete(lock.token);
    this.messages.delete(lock.message.sequence);
  }

  // However a lock ends without completion, it counts as a delivery.
  unlock(lock, isRejected = false) {
    const { message } = lock;
    this.locks.delete(lock.token);
    if (++message.deliveries < this.description.maxDeliveries && !isRejected) {
      this.ready.splice(this.head, 0, message);
    } else {
      this.messages.delete(message.sequence);
      this.deadLetters.add({ ...message, source: this.name, expires: Infinity });
    }
  }

  expireLocks() {
    for (const lock of this.locks.values()) {
      if (lock.until > Date.now()) continue;
      state.counts.expiredLocks++;
      this.unlock(lock);
    }
  }

  peek(from) {
    const first = this.messages.keys().next().value ?? Infinity;
    for (let sequence = Math.max(from, first); sequence <= this.last; sequence++) {
      if (this.messages.has(sequence)) return this.messages.get(sequence);
    }
    return undefined;
  }
}

module.exports = { Queue, queues };
