//! The poller over a queue in memory, on a paused clock.

mod slow_server;

use std::sync::Mutex;

use super::*;
use crate::lock;

const LEASE: Duration = Duration::from_secs(30);

/// A message is its number. Number 13 cannot be read.
#[derive(Default)]
struct Queue {
    waiting: VecDeque<usize>,
    requests: usize,
    renewals: usize,
    fates: BTreeMap<usize, Fate>,
}

type Shared = Arc<Mutex<Queue>>;

#[async_trait]
impl Source for Shared {
    fn shape(&self, _: usize) -> Shape {
        Shape { batch: 10, requests: 3, claims: 100, longest_pause: Duration::from_secs(1) }
    }

    async fn take(&self, most: usize, _: Duration) -> Result<Option<Batch>, Fault> {
        let mut queue = lock(self);
        queue.requests += 1;
        let taken: Vec<_> = std::iter::from_fn(|| queue.waiting.pop_front()).take(most).collect();
        let read = |&number: &usize| match number {
            13 => Err(Fault::new(Reason::Unreachable, "its body is out of reach")),
            _ => Ok(Content::Message(QueueMessage { native_id: number.to_string(), ..QueueMessage::default() })),
        };
        let contents: Vec<_> = taken.iter().map(|number| std::future::ready(read(number)).boxed()).collect();
        Ok((!taken.is_empty()).then(|| Batch { claim: Box::new((self.clone(), taken)), contents }))
    }
}

#[async_trait]
impl Claim for (Shared, Vec<usize>) {
    async fn renew(&mut self, _: Duration) -> Result<(), Fault> {
        lock(&self.0).renewals += 1;
        Ok(())
    }

    async fn settle(self: Box<Self>, fates: &[Fate]) -> Result<(), Fault> {
        lock(&self.0).fates.extend(self.1.iter().copied().zip(fates.iter().copied()));
        Ok(())
    }
}

fn poller(messages: impl Iterator<Item = usize>, window: usize) -> (Shared, Box<Poller>) {
    let queue = Arc::new(Mutex::new(Queue { waiting: messages.collect(), ..Queue::default() }));
    (queue.clone(), Poller::new(queue, window, LEASE, Monitor::new().unwrap()))
}

/// Those that come within a second.
async fn deliveries(poller: &mut Poller) -> Vec<Receipt> {
    let mut receipts = Vec::new();
    while let Ok(delivery) = timeout(Duration::from_secs(1), poller.next()).await {
        receipts.push(delivery.unwrap().receipt);
    }
    receipts
}

/// One whose server has settled a message at once, which lifts the limit that it starts with.
async fn proven_poller(messages: impl Iterator<Item = usize>, window: usize) -> (Shared, Box<Poller>) {
    let (queue, mut poller) = poller(99..100, window);
    let receipts = deliveries(&mut poller).await;
    poller.acknowledge(&receipts).await.unwrap();
    *lock(&queue) = Queue { waiting: messages.collect(), ..Queue::default() };
    (queue, poller)
}

#[tokio::test(start_paused = true)]
async fn little_is_taken_until_the_server_has_settled_something() {
    let (_, mut poller) = poller(100..1000, 500);
    let receipts = deliveries(&mut poller).await;
    assert_eq!(receipts.len(), 20);
    poller.acknowledge(&receipts).await.unwrap();
    assert_eq!(deliveries(&mut poller).await.len(), 500);
}

#[tokio::test(start_paused = true)]
async fn it_takes_the_batches_that_fill_the_window_and_holds_them_unasked() {
    let (queue, mut poller) = proven_poller(100..1000, 25).await;
    assert_eq!(deliveries(&mut poller).await.len(), 30);
    sleep(2 * LEASE).await;
    let queue = lock(&queue);
    assert_eq!((queue.renewals, queue.waiting.len()), (3 * 6, 870));
}

#[tokio::test(start_paused = true)]
async fn a_large_window_is_not_filled_ahead_of_the_reader() {
    let (queue, mut poller) = proven_poller(100..10_000, 5000).await;
    for _ in 0..200 {
        poller.next().await.unwrap();
        sleep(Duration::from_millis(1)).await;
    }
    assert!(lock(&queue).waiting.len() >= 9900 - 200 - 50);
}

#[tokio::test(start_paused = true)]
async fn closing_removes_what_was_acknowledged_and_returns_the_rest() {
    let (queue, mut poller) = poller(0..20, 20);
    let receipts = deliveries(&mut poller).await;
    assert_eq!(poller.monitor.trouble(Component::Transport).unwrap().reason, Reason::Unreachable);
    poller.acknowledge(&receipts[..12]).await.unwrap();
    poller.close().await.unwrap();
    let expected = |number| match number {
        0..=11 => Fate::Done,
        13 => Fate::Postponed,
        _ => Fate::Returned,
    };
    assert_eq!(lock(&queue).fates, (0..20).map(|number| (number, expected(number))).collect());
}

#[tokio::test(start_paused = true)]
async fn an_empty_queue_is_asked_about_once_a_second() {
    let (queue, mut poller) = poller(0..0, 100);
    assert!(timeout(Duration::from_secs(100), poller.next()).await.is_err());
    assert!((100..110).contains(&lock(&queue).requests));
}
