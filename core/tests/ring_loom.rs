//! Runs the real producer and consumer under loom, which tries every interleaving and reports any
//! access to a data word that the counters' orderings do not protect.

use std::sync::atomic::Ordering;

use gputape_core::record::{Phase, Records, Stamp, Value, Values};
use gputape_core::ring::{Consumer, Counter, Producer, Storage};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicU32;

const WORDS: usize = 16;

struct Shared {
    counters: [AtomicU32; 2],
    data: std::cell::UnsafeCell<[u64; WORDS]>,
    /// Stands in for each word of `data`, so that loom sees who touches it.
    shadow: [UnsafeCell<()>; WORDS],
    /// The counter whose stores lose their ordering, to show that this test can fail.
    weakened: Option<Counter>,
}

#[derive(Clone)]
struct Checked(Arc<Shared>);

// SAFETY: the capacity is 128, the counters are atomic, and `data` has that many bytes.
unsafe impl Storage for Checked {
    fn capacity(&self) -> u32 {
        WORDS as u32 * 8
    }

    fn load(&self, counter: Counter, order: Ordering) -> u32 {
        self.0.counters[counter as usize].load(order)
    }

    fn store(&self, counter: Counter, value: u32, order: Ordering) {
        let order = if self.0.weakened == Some(counter) { Ordering::Relaxed } else { order };
        self.0.counters[counter as usize].store(value, order);
    }

    fn bytes(&self, offset: u32, len: u32, write: bool) -> *mut u8 {
        for word in &self.0.shadow[offset as usize / 8..][..len as usize / 8] {
            if write { word.with_mut(|_| ()) } else { word.with(|_| ()) }
        }
        self.0.data.get().cast::<u8>().wrapping_add(offset as usize)
    }
}

/// Sends four 48-byte records through 128 bytes, across both the data's end and the counters' wrap.
fn exchange(weakened: Option<Counter>) {
    loom::model(move || {
        let start = 0u32.wrapping_sub(128);
        let storage = Checked(Arc::new(Shared {
            counters: [AtomicU32::new(start), AtomicU32::new(start)],
            data: [0; WORDS].into(),
            shadow: std::array::from_fn(|_| UnsafeCell::new(())),
            weakened,
        }));
        // SAFETY: these are the ring's only two ends.
        let (mut producer, mut consumer) =
            unsafe { (Producer::new(storage.clone()), Consumer::new(storage)) };
        let writer = loom::thread::spawn(move || {
            let mut send = |n: u64| {
                producer.push(100, Phase::Note, Stamp::default(), &[Value::Word(n); 3]).is_ok()
            };
            (0..4).filter(|&n| send(n)).collect::<Vec<_>>()
        });
        let mut received = Vec::new();
        let mut receive = || {
            let span = consumer.read();
            for record in Records::new(span) {
                received.push(Values::new(record.unwrap().payload).word().unwrap());
            }
            consumer.release(span.len());
        };
        receive();
        receive();
        let sent = writer.join().unwrap();
        receive();
        receive();
        assert!(sent.len() >= 2);
        assert_eq!(received, sent);
    });
}

#[test]
fn every_interleaving_delivers_each_record_once_and_in_order() {
    exchange(None);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_head_published_without_release_is_caught() {
    exchange(Some(Counter::Head));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_tail_moved_without_release_is_caught() {
    exchange(Some(Counter::Tail));
}
