//! Threads for reads that can block, so that a locked memory map or a dead file server cannot hold up a sample.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Enough for every rank of a large node to be stuck at once.
const MOST_THREADS: usize = 24;
/// After this long without an answer, the threads at work are taken to be stuck.
const PATIENCE: Duration = Duration::from_millis(20);

/// Answers each `Q` with an `A`. Each thread keeps an `S` of its own between questions.
pub struct Readers<Q, A, S = ()> {
    name: &'static str,
    read: fn(Q, &mut S) -> A,
    questions: Sender<(u64, Q)>,
    queue: Arc<Mutex<Receiver<(u64, Q)>>>,
    answer: Sender<(u64, A)>,
    answers: Receiver<(u64, A)>,
    thread_count: usize,
    busy_count: Arc<AtomicUsize>,
    batch: u64,
    unanswered_count: usize,
}

impl<Q: Send + 'static, A: Send + 'static, S: Default + 'static> Readers<Q, A, S> {
    pub fn new(name: &'static str, read: fn(Q, &mut S) -> A) -> Self {
        let (questions, queue) = channel();
        let (answer, answers) = channel();
        let (queue, busy_count) = (Arc::new(Mutex::new(queue)), Arc::default());
        Self {
            name,
            read,
            questions,
            queue,
            answer,
            answers,
            thread_count: 0,
            busy_count,
            batch: 0,
            unanswered_count: 0,
        }
    }

    /// The answers that come by the deadline, and any to earlier questions that have come since.
    pub fn ask(&mut self, questions: Vec<Q>, deadline: Instant) -> Vec<A> {
        self.batch += 1;
        let mut awaited = questions.len();
        self.unanswered_count += awaited;
        let mut can_go_on = self.unanswered_count > 0 && self.ensure_free_thread();
        if self.thread_count == 0 && !can_go_on {
            // At the limit on processes. A read that may block is better than a host that passes for empty.
            self.unanswered_count = 0;
            let mut kept = S::default();
            return questions.into_iter().map(|question| (self.read)(question, &mut kept)).collect();
        }
        for question in questions {
            self.questions.send((self.batch, question)).ok();
        }
        let mut answers = Vec::new();
        while can_go_on && awaited > 0 && Instant::now() < deadline {
            match self.answers.recv_timeout(PATIENCE) {
                Ok((batch, answer)) => {
                    awaited -= usize::from(batch == self.batch);
                    answers.push(answer);
                }
                Err(_) => can_go_on = self.ensure_free_thread(),
            }
        }
        answers.extend(self.answers.try_iter().map(|(_, answer)| answer));
        self.unanswered_count -= answers.len();
        answers
    }

    /// Every thread is stuck, so that more questions would only pile up.
    pub fn is_jammed(&self) -> bool {
        self.busy_count.load(Ordering::Relaxed) >= MOST_THREADS
    }

    fn ensure_free_thread(&mut self) -> bool {
        if self.busy_count.load(Ordering::Relaxed) < self.thread_count {
            return true;
        }
        let (read, queue, answer) = (self.read, Arc::clone(&self.queue), self.answer.clone());
        let busy_count = Arc::clone(&self.busy_count);
        let work = move || {
            let mut kept = S::default();
            while let Some((batch, question)) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
                busy_count.fetch_add(1, Ordering::Relaxed);
                let found = read(question, &mut kept);
                busy_count.fetch_sub(1, Ordering::Relaxed);
                if answer.send((batch, found)).is_err() {
                    return;
                }
            }
        };
        let started =
            self.thread_count < MOST_THREADS && thread::Builder::new().name(self.name.into()).spawn(work).is_ok();
        self.thread_count += usize::from(started);
        started
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A question is answered once its sender is dropped.
    fn readers() -> Readers<Receiver<()>, bool> {
        Readers::new("test", |gate, ()| gate.recv().is_err())
    }

    #[test]
    fn stuck_reads_cost_a_bounded_number_of_threads_and_are_answered_in_the_end() {
        let mut readers = readers();
        let (gates, questions): (Vec<_>, Vec<_>) = (0..MOST_THREADS * 2).map(|_| channel()).unzip();
        assert!(readers.ask(questions, Instant::now()).is_empty());
        while !readers.is_jammed() {
            assert!(readers.ask(Vec::new(), Instant::now()).is_empty());
            thread::yield_now();
        }
        assert_eq!(readers.thread_count, MOST_THREADS);
        drop(gates);
        while readers.unanswered_count > 0 {
            readers.ask(Vec::new(), Instant::now());
            thread::yield_now();
        }
    }
}
