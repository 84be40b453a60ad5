//! How many more messages the broker may send. Each is locked from then on, so it gets only what can be used now.

/// The largest message of the Standard tier.
const FIRST_GUESS: usize = 256 << 10;

pub struct Credit {
    /// How many messages may be unacknowledged.
    pub window: usize,
    /// The bytes that may be received and not yet delivered, and those that are.
    room: usize,
    unread: usize,
    /// Near that of the largest recent message.
    size: usize,
}

impl Credit {
    pub fn new(window: usize, room: usize) -> Self {
        Self { window, room, unread: 0, size: FIRST_GUESS }
    }

    pub fn received(&mut self, bytes: usize) {
        self.unread += bytes;
        self.size = bytes.max(self.size - self.size / 16).max(1);
    }

    pub fn delivered(&mut self, bytes: usize) {
        self.unread -= bytes;
    }

    pub fn has_room(&self) -> bool {
        self.unread < self.room
    }

    /// The new credit, if the `present` one is far enough off to be worth a frame.
    pub fn change(&self, present: u32, held: usize, is_paused: bool) -> Option<u32> {
        let fitting = self.room.saturating_sub(self.unread).div_ceil(self.size);
        let wanted = if is_paused { 0 } else { self.window.saturating_sub(held).min(fitting) };
        let (wanted, present) = (wanted as u64, u64::from(present));
        (2 * wanted > 3 * present || 4 * wanted < present).then(|| wanted.try_into().unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credit_follows_the_window_the_sizes_and_a_pause() {
        let mut credit = Credit::new(400, 4 << 20);
        assert_eq!([0, 15].map(|present| credit.change(present, 0, false)), [Some(16), None]);
        (0..100).for_each(|_| credit.received(1000));
        assert_eq!([100, 400].map(|held| credit.change(0, held, false)), [Some(300), None]);
        assert_eq!(credit.change(1, 0, true), Some(0));
        credit.received(9 << 20);
        assert_eq!((credit.change(300, 101, false), credit.has_room()), (Some(0), false));
        credit.delivered(9 << 20);
        assert_eq!(credit.change(0, 101, false), Some(1));
    }
}
