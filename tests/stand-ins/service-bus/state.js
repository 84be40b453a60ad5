// What tests may change and read, through /$control.
const state = {
  // A link that has carried no message for this long is detached. Renewing a lock does not count as use.
  idleMilliseconds: 600_000,
  // While it is set, whatever costs credits is refused.
  isThrottling: false,
  // How many more messages may be sent before throttling begins.
  sendsLeft: Number.MAX_SAFE_INTEGER,
  largestMessage: 256 << 10,
  counts: { throttled: 0, expiredTokens: 0, expiredLocks: 0, idleLinks: 0, renewals: 0, peeks: 0, tokens: 0 },
};

// Why a request fails: as an AMQP condition, and as a status.
class Refusal extends Error {
  constructor(condition, status, description) {
    super(description);
    this.status = status;
    this.error = { condition, description: `${description}. TrackingId:${Math.random()}` };
  }
}

function spendCredits() {
  if (state.isThrottling) {
    state.counts.throttled++;
    throw new Refusal("com.microsoft:server-busy", 503, "The request was terminated because the namespace is being throttled");
  }
}

// Gives what `work` gives, or what `refused` makes of its refusal.
function unlessRefused(work, refused) {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return refused(error);
  }
}

module.exports = { state, Refusal, spendCredits, unlessRefused };
