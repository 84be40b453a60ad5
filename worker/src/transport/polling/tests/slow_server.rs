//! Workers that share a server which needs a request for each message, and lets a lease lapse.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;

use super::*;

const MESSAGES: usize = 5000;
const WINDOW: usize = 1200;
const WRITE: Duration = Duration::from_secs(2);

struct Server {
    request: Duration,
    /// By message: when it can be taken, and the receipt of whoever took it last.
    messages: tokio::sync::Mutex<BTreeMap<usize, (Instant, usize)>>,
    receipts: AtomicUsize,
}

impl Server {
    /// Hides a message or, without a time, deletes it. A receipt is good until someone else takes the message.
    async fn change(&self, number: usize, receipt: usize, hidden_for: Option<Duration>) {
        let mut messages = self.messages.lock().await;
        sleep(self.request).await;
        if messages.get(&number).is_some_and(|&(_, latest)| latest == receipt) {
            match hidden_for {
                Some(time) => messages.insert(number, (Instant::now() + time, receipt)),
                None => messages.remove(&number),
            };
        }
    }
}

#[async_trait]
impl Source for Arc<Server> {
    fn shape(&self, window: usize) -> Shape {
        Shape { batch: 32, requests: 4, claims: window + 1, longest_pause: Duration::from_secs(1) }
    }

    async fn take(&self, most: usize, lease: Duration) -> Result<Option<Batch>, Fault> {
        let mut messages = self.messages.lock().await;
        sleep(self.request).await;
        let (now, mut receipts) = (Instant::now(), Vec::new());
        for (&number, state) in messages.iter_mut().filter(|(_, (visible, _))| *visible <= now).take(most) {
            *state = (now + lease, self.receipts.fetch_add(1, Ordering::Relaxed));
            receipts.push((number, state.1));
        }
        let read = |_| std::future::ready(Ok(Content::Message(QueueMessage::default()))).boxed();
        let contents: Vec<_> = receipts.iter().map(read).collect();
        Ok((!receipts.is_empty()).then(|| Batch { claim: Box::new(Hidden(self.clone(), receipts)), contents }))
    }
}

struct Hidden(Arc<Server>, Vec<(usize, usize)>);

#[async_trait]
impl Claim for Hidden {
    async fn renew(&mut self, lease: Duration) -> Result<(), Fault> {
        join_all(self.1.iter().map(|&(number, receipt)| self.0.change(number, receipt, Some(lease)))).await;
        Ok(())
    }

    async fn settle(self: Box<Self>, _: &[Fate]) -> Result<(), Fault> {
        join_all(self.1.iter().map(|&(number, receipt)| self.0.change(number, receipt, None))).await;
        Ok(())
    }
}

/// Acknowledges what it has received, after each write.
async fn work(server: Arc<Server>) {
    let mut poller = Poller::new(server, WINDOW, LEASE, Monitor::new().unwrap());
    loop {
        let (written, mut receipts) = (Instant::now() + WRITE, Vec::new());
        while let Ok(delivery) = tokio::time::timeout_at(written, poller.next()).await {
            receipts.push(delivery.unwrap().receipt);
        }
        poller.acknowledge(&receipts).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_is_drained_at_its_own_pace_and_delivers_nothing_twice() {
    for request in [5, 20, 50, 200].map(Duration::from_millis) {
        let messages: BTreeMap<_, _> = (0..MESSAGES).map(|number| (number, (Instant::now(), 0))).collect();
        let server = Arc::new(Server { request, messages: messages.into(), receipts: 0.into() });
        let _workers: JoinSet<_> = (0..3).map(|_| work(server.clone())).collect();
        sleep(request * MESSAGES as u32 * 3 / 2).await;
        let (left, delivered) = (server.messages.lock().await.len(), server.receipts.load(Ordering::Relaxed));
        assert_eq!((left, delivered), (0, MESSAGES), "{request:?} a request");
    }
}
